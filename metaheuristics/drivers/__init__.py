"""What runs a method: its schedule, its batches, the budget, and the calls to the objective."""
