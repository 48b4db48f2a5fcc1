"""The CPU back end: NumPy buffers, and kernels as explicit-vector LLVM IR."""
