"""Steps on round trips."""
