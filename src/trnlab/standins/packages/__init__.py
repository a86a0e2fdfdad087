"""The names of `torch_xla` and `torch_neuronx`. Each file's `__all__` is what one of their modules offers."""
