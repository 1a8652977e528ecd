"""Plants, their logs, and the linear model that the two make together."""
