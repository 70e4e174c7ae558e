"""What a model goes by: importances, effect curves, pair tables and rules."""
