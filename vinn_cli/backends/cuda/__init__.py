"""An NVIDIA GPU: Triton kernels and cuDNN for the networks, and CUDA graphs for the update."""
