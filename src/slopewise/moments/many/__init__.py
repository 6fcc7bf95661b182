"""Moments of many models at once: groups, windows and responses."""
