"""Compiled twins of the plain networks, the CTC loss and the update. `selection` chooses them."""
