"""The kernels that PyTorch's dispatcher calls for the `tw` device, one op at a time."""
