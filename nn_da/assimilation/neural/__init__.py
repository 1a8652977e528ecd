"""A network as the analysis step, and the ways to train one."""
