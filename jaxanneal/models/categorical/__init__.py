"""Models whose sites take several values."""
