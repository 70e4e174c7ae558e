"""Related tables: open them, look at them, and join their features. No event leaves the engine."""
