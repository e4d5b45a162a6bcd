"""Decides the severity of each observation, from its evidence, a control run and the policy's table."""
