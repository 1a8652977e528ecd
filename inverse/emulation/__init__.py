"""Cheap stand-ins for a costly model, learnt from its runs."""
