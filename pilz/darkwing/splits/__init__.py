"""Which rows train, validate and report: the plan, and its assignment of rows in SQL."""
