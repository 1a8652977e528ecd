"""Letting an optimiser choose the network."""
