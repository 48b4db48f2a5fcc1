"""A scalar program, with branches and loops, as one elementwise primitive."""
