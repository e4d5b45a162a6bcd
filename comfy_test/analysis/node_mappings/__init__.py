"""Works out the ids of the nodes that a pack registers from its source, without running it."""
