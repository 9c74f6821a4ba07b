"""One reader for each kind of corpus. `registry.py` chooses among them."""
