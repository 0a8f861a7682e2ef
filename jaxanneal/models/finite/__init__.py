"""Models whose states are numbered."""
