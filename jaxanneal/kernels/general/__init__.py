"""Steps that evaluate a function or read a matrix."""
