"""Turn a job's question into labelled rows."""
