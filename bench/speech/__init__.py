"""Speech benchmarks, measured through a running hub. See `__main__`."""
