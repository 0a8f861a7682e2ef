"""Kernels around any other."""
