"""The page of a sweep: packs by lanes, failures by cause, and what changed since another sweep."""
