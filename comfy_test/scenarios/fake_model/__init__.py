"""An OpenAI-style server with no model behind it."""
