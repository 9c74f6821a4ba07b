"""Tables, statistics and figures, which are made from run folders alone."""
