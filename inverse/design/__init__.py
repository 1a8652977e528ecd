"""Telling rival models apart, and choosing the experiment that does so best."""
