"""The six fused examples, timed beside the same steps in PyTorch and in CuPy."""
