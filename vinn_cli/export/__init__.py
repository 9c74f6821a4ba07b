"""A finished run as one file: a small one for `vinn`, or a graph for ONNX Runtime."""
