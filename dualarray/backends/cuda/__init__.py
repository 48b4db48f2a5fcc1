"""The CUDA back end: CuPy buffers, and kernels compiled by NVRTC. Importing it does not import CuPy."""
