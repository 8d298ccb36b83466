"""Machines with hidden units that cannot be summed out in closed form."""
