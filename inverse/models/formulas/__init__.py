"""Arithmetic as text: parsed into a small program, which one cached kernel interprets."""
