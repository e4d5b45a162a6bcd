"""Executors, which start a lane's processes and copy its files. They know nothing about levels."""
