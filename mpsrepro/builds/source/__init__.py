"""PyTorch's repository: its history, and wheels built from it."""
