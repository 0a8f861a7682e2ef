"""Sweeps of quadratic models of spins or bits."""
