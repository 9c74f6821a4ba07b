"""Plain PyTorch, on any device. It defines what the other back ends must compute."""
