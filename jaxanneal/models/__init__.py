"""Models: input validated once and held as a pytree."""
