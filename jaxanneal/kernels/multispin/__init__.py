"""Multispin coding: 32 sites of a lattice, or 32 chains on a graph, in one word."""
