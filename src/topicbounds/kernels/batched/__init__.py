"""Many small problems at once on a GPU. Only this package imports PyTorch and Triton."""
