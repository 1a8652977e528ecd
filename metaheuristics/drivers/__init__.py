"""What runs a method: its batches, the budget, and the calls to the objective."""
