"""The comparison of two stored runs, with the likeliest cause of a difference first."""
