"""Estimates, covariance, tests, prediction and diagnostics."""
