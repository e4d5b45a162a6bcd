"""`docker run --watch`: one lane, and a run in it for each save."""
