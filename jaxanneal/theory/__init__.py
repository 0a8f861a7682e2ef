"""The laws of annealing: which γ is safe, and why."""
