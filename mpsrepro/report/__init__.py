"""Write a failure up as an issue in PyTorch's bug form. See docs/report.md."""
