"""Counts that the engine makes, so that no row need reach Python."""
