"""Chlorophyll near the surface, from one spectrum of reflectance at a time."""
