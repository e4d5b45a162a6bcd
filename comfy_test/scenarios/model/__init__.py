"""The data types of scenarios: a pack, a stored run, and the messages between a supervisor and its worker."""
