"""Estimates and predictions of many models at once."""
