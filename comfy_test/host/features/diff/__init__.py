"""What differs between two stored runs, likeliest cause first."""
