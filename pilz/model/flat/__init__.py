"""The in-memory scorer: an ensemble as flat arrays, which serve one row and a million."""
