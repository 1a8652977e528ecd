"""The one integer description of a network, and the proof of its error bound."""
