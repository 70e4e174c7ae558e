"""What `init`, `train` and `tune` share."""
