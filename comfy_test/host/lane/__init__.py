"""One attempt at one lane: what is sent into it, and how its events and files come back."""
