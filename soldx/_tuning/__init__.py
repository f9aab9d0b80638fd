"""Times candidate plans on the current GPU. benchmarks/tune.py writes the table with it."""
