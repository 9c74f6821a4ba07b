"""Machine code for this processor: the networks, the CTC loss, the update and the encoder."""
