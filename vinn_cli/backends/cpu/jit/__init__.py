"""The compiler of the CPU's kernels, and the arithmetic that they are written in."""
