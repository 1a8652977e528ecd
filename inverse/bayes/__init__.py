"""The posterior distribution of a problem's parameters."""
