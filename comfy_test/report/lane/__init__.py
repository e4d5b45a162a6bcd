"""The report of one lane: what its events say, arranged for the page."""
