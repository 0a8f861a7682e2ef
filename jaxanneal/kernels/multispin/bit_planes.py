"""Majorities among words, bit by bit."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.kernels.common.randomness import U32

ALL, NONE = ~U32(0), U32(0)
Word: TypeAlias = jax.Array | np.ndarray | np.uint32


def count_in_unary(words: Sequence[Word]) -> list[Word]:
    """For each k, the bits where at least k of `words` are set."""
    at_least: list[Word] = [ALL, *[NONE] * (len(words) + 1)]
    for seen, word in enumerate(words, 1):
        for k in range(seen, 0, -1):
            gained = word if k == 1 else at_least[k - 1] & word
            at_least[k] = gained if k == seen else at_least[k] | gained
    return at_least


def majority(pulls: Sequence[Word], odd: Word | None) -> tuple[Word, list[Word]]:
    """Where most of an even number of `pulls` are set, and for each k where the margin is 2k.

    Where `odd` is set, one of them is a blank that is clear, and the margin is 2k + 1.
    """
    at_least, half = count_in_unary(pulls), len(pulls) // 2
    wide: list[Word] = [ALL]
    for k in range(1, half + 1):
        not_few = at_least[half - k + 1]
        not_few = not_few if odd is None else mux(odd, at_least[half - k], not_few)
        wide.append(at_least[half + k] | ~not_few)
    return at_least[half], [a & ~b for a, b in zip(wide, [*wide[1:], NONE], strict=True)]


def mux(chosen: Word, these: Word, others: Word) -> Word:
    return (chosen & these) | (~chosen & others)


def spread(condition: Word) -> jax.Array:
    """A word of ones where `condition` holds, and of zeros elsewhere."""
    return -jnp.asarray(condition, U32)


def union(masks: Iterable[Word]) -> Word:
    """The bits that are set in any of `masks`."""
    return functools.reduce(operator.or_, masks)
