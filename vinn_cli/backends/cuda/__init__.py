"""The NVIDIA GPU back end: Triton and cuDNN for the networks, and CUDA graphs for the update."""
