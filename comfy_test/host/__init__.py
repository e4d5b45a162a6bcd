"""The code on the user's machine that plans a run, builds its images, follows its events and writes its folder."""
