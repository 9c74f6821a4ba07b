"""The CPU's kernels. Each is a faster copy of some plain code, which its docstring names."""
