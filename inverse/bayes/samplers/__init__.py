"""Three ways to a posterior, for models of different cost."""
