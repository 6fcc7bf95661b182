"""Accumulate, merge and factor cross-products. The only package with precision tricks."""
