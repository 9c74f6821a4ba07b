"""The CPU back end: compiled kernels for the networks, the CTC loss, the update and the encoder."""
