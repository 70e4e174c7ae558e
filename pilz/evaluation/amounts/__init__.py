"""The figures that only an amount has."""
