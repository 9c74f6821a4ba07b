"""The stored forms of a run: its folder and its .vinn file. Nothing here imports torch."""
