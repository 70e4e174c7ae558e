"""What a model remembers of its training, for judging it later."""
