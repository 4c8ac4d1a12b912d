"""What the cells of a file mean: numbers, categories, and columns not to learn from."""
