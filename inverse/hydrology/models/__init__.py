"""The models. Each runs a group of candidates side by side."""
