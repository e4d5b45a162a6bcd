"""The one way from an observation to a severity: evidence, a control run, and the policy's table."""
