"""The code that opens stored runs and runs them again."""
