"""``quad`` and its relatives: adaptive Gauss-Kronrod rules for an integrand together with its derivatives."""
