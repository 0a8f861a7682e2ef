"""Models of spins and bits."""
