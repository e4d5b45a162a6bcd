"""The code that finds, pulls or builds the images of a lane."""
