"""Bayesian evidential learning: from data straight to a prediction, without inverting."""
