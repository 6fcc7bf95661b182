"""Correlation, verdicts, redundant sets, subset search and penalised paths."""
