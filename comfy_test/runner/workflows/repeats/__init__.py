"""Implements --repeat, which finds nodes that are not deterministic and memory that leaks."""
