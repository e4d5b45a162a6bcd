"""The images that a nightly job needs beyond the lanes: that of the command, and the tags of the newest lane."""
