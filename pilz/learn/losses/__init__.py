"""What boosting minimises. `base.Loss` is all that the rest of the learner knows of it."""
