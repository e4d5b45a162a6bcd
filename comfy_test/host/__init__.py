"""Plans a run, builds its images, follows its events and writes its folder."""
