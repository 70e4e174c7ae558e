"""Whether a batch, and the model's performance on it, still resemble training."""
