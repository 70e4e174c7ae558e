"""What `score`, `export` and `monitor` share."""
