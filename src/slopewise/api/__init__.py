"""The public functions and result objects, which wire the other packages together."""
