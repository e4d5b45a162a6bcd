"""Runs nodes in graphs that are made from their definitions. Start at course.py."""
