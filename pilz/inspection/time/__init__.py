"""The rows' time: which column it is, how long labels take, and where the folds start."""
