"""Multispin coding of uniform lattices."""
