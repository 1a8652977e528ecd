"""Fitting one network to a table."""
