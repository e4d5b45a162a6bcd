"""The web app's pages, with one Flask blueprint in each module."""
