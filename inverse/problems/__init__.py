"""What a problem is made of: unknowns, noise, regularisers, and runs of the model."""
