"""The Taichi and Triton kernels that experiments call. Only workers import these files."""
