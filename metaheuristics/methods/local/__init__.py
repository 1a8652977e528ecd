"""Descents that follow derivatives."""
