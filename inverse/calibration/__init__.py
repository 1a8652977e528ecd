"""The best fit of a problem, and how far it can be trusted."""
