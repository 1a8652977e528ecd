"""The kernels: passes through a network, a block of rows at a time."""
