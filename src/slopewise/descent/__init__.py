"""Minimisers, which know nothing of tables."""
