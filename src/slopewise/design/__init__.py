"""Terms, levels and transforms, which turn a block of columns into numbers."""
