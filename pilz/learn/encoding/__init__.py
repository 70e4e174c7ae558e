"""Each feature's values as a few ordered codes, with both sides at equal weight."""
