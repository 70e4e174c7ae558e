"""Which rows a decision flags, and what that does."""
