"""Jobs: launching them, and watching them run."""
