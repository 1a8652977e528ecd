"""Radiative transfer in layered water, by discrete ordinates."""
