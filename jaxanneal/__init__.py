"""Simulated annealing on JAX, with error bars and the laws that cover them."""
