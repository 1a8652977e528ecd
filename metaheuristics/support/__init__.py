"""Errors, progress and files, as every package uses them. Nothing here imports NumPy."""
