"""The code that turns a request and a pack's config into a plan for each lane. Nothing is started here."""
