"""Samples of labelled rows: the pool, its budget, and the queries for single nodes."""
