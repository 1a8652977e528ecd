"""What is assimilated into: a model, its grid, its observation operator and their noises."""
