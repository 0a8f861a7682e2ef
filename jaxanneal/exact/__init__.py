"""Exact answers for small systems: laws, moments, barriers and the best schedule."""

from jaxanneal.exact.sweep import gamma_sweep

__all__ = ["gamma_sweep"]
