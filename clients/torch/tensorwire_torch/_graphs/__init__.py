"""Turns the graphs of `torch.compile` and `torch.export` into functions on the server."""
