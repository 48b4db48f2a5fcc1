"""``solve_ivp`` and ``odeint``: adaptive steps as plain loops over DualArrays, which are differentiated as they run."""
