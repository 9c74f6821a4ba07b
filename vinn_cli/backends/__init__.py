"""The back ends, which compute a run. `base` has the interface, and `choice` picks one."""
