"""The neural inverse: a network that goes from observations straight to parameters."""
