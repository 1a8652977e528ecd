"""Multilayer perceptrons: the network itself, its training and its self-configuration."""
