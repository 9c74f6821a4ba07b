"""Exporting a finished run as one file: a compact .vinn file, or an ONNX graph."""
