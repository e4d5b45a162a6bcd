"""How a sweep's memory, time and API calls grow with its size."""
