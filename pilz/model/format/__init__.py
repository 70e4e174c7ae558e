"""The model file, its versions, and the history of a job's models."""
