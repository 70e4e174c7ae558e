"""From prepared rows to a finished model, and from one model to the next."""
