"""One reader for each kind of corpus. None of them writes to it."""
