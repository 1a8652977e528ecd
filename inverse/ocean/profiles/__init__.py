"""Chlorophyll against depth, by regularised optimisation."""
