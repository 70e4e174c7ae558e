"""What every command starts from: its job, its connections and its model."""
