"""The CPU's kernels. Each is a faster copy of part of the reference implementation."""
