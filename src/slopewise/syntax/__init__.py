"""One recursive-descent parser for formulas and objectives."""
