"""What a source holds: its files or frame, its labels, its key and its columns."""
