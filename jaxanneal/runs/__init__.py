"""Jobs that run many independent chains and report statistics across them."""
