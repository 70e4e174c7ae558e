"""The figures that only classes have: rankings, their curves, and the scorecard."""
