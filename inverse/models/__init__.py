"""Forward models: formulas, Python functions and the built-in ones."""
