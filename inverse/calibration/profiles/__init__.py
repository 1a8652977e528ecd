"""Regularised fits: the penalty, the linearised problem, and the choice of α."""
