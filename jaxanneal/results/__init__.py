"""Plain arrays as tables and figures."""
