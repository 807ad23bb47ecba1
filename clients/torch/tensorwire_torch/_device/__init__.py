"""What a `tw` tensor is: PyTorch's sizes and strides, over a storage whose values are remote."""
