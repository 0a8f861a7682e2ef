"""`solve`: the search for a minimum, by chains that cooperate."""
