"""The blocks of a post-norm transformer encoder. Their kernels are in `attention`, `mlp` and `norm`."""
