"""One three-way tree, from binned data and gradients to conditions on values."""
