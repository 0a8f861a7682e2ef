"""32 independent Bernoulli draws from 12 random words, exact to float32 at any chance."""

import functools
import operator
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal.kernels.common.randomness import U32, unit_interval

PLANES = 8


def fixed_point_chances(chances: jax.Array, word: jax.Array) -> jax.Array:
    """Chances up to 1/2 as multiples of 2^-32, rounded at random to keep their mean."""
    scaled = chances * 2.0**32
    whole = jnp.floor(scaled)
    rounded = whole.astype(U32) + (unit_interval(word) <= scaled - whole).astype(U32)
    return lax.optimization_barrier(rounded)


def bernoulli_bits(
    cases: Sequence[jax.Array], chances: Sequence[jax.Array], words: Sequence[jax.Array]
) -> jax.Array:
    """Bits that are set with probability `chances[k] / 2^32` wherever `cases[k]` is set."""
    ones, tied = jnp.zeros_like(words[0]), ~jnp.zeros_like(words[0])
    # Compare 32 uniforms with their chances at once, from the most significant bit down.
    for plane, word in enumerate(words[:PLANES]):
        bits = [spread((chance >> U32(31 - plane)) & U32(1)) for chance in chances]
        threshold = union(case & bit for case, bit in zip(cases, bits, strict=True))
        ones |= tied & threshold & ~word
        tied &= ~(threshold ^ word)

    # One draw in 256 is still tied, and takes 24 bits of its own. Five get them; a sixth in one
    # word comes out 0, which lowers a chance by 3e-8 of itself, less than float32 rounds it.
    spare = list(words[PLANES:])
    spare.append((spare[0] << 24) | ((spare[1] & 255) << 16) | ((spare[2] & 255) << 8))
    for word in spare:
        lowest = tied & (U32(0) - tied)
        below = (
            jnp.where(word < chance << PLANES, case, 0)
            for case, chance in zip(cases, chances, strict=True)
        )
        ones |= lowest & union(below)
        tied ^= lowest
    return ones


def spread(condition: jax.Array) -> jax.Array:
    """A word of ones where `condition` holds, and of zeros elsewhere."""
    return -jnp.asarray(condition, U32)


def union(masks: Iterable[jax.Array]) -> jax.Array:
    """The bits that are set in any of `masks`."""
    return functools.reduce(operator.or_, masks)
