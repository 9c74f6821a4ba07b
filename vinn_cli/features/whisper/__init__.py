"""A frozen layer of a Whisper encoder (Radford et al., 2022), as features."""
