"""The primitives behind `dualarray.linalg`: LAPACK's or cuSOLVER's routines, and their derivatives."""
