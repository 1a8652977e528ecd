"""Ant colony optimisation."""
