"""What sampled rows show about columns and about a finished model. No SQL and no training."""
