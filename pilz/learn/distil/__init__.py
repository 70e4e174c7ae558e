"""Make a grown ensemble smaller in SQL, at little cost in accuracy."""
