"""From a job to the rows and columns to learn from, with a record of each choice on the way."""
