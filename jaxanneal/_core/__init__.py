"""Tools that know nothing of annealing: checks, limits, pytrees, wide sums, files and text."""
