"""One model fitted to each of many sets of observations."""
