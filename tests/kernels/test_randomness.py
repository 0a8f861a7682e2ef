import jax
import numpy as np
import pytest
import scipy.stats

from jaxanneal.kernels.common.instructions import exp2, wide_product
from jaxanneal.kernels.common.randomness import (
    U32,
    Clock,
    Stream,
    SweepNoise,
    chain_keys,
    philox,
)
from jaxanneal.kernels.quadratic.rules import HeatBath

PI = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), (0xA4093822, 0x299F31D0)
ZERO = (0, 0, 0, 0), (0, 0)


@pytest.mark.parametrize(
    ("given", "rounds", "words"),
    [
        (ZERO, 7, "5f6fb709 0d893f64 4f121f81 4f730a48"),
        (PI, 7, "4dfccaba 190a87f0 c47362ba b6b5242a"),
        (ZERO, 10, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (PI, 10, "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_published_answers(given, rounds, words):
    counter, key = (np.array(part, U32)[:, None] for part in given)
    assert " ".join(f"{int(word[0]):08x}" for word in philox(key, counter, rounds)) == words


def noise(lanes, step=1):
    keys = chain_keys(np.uint32([0, 0]), 0, np.arange(lanes, dtype=U32))
    return SweepNoise.draw(Stream(keys, Clock.at(step)))


def test_any_four_nearby_sites_of_a_sweep_are_jointly_uniform():
    words = np.asarray(noise(2**16).word(np.arange(24, dtype=U32)[:, None]))
    p_values = []
    for first in range(6):
        for gap in range(1, 7):
            cells = sum((words[first + k * gap] >> 29) << 3 * k for k in range(4))
            p_values.append(scipy.stats.chisquare(np.bincount(cells, minlength=4096)).pvalue)
    assert min(p_values) > 1e-5
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 1e-3


def test_counts_over_a_long_sweep_have_the_binomial_variance():
    # A progression without the mixer is far too even, and fails this.
    sweep = noise(2000)
    sites = np.arange(4096, dtype=U32)[:, None]

    def dispersion(words):
        return np.var((np.asarray(words) < 2**28).sum(0)) / (4096 / 16 * 15 / 16)

    assert abs(dispersion(sweep.word(sites)) - 1) < 4 * np.sqrt(2 / 2000)
    assert abs(dispersion(sweep.start + sweep.stride * sites) - 1) > 4 * np.sqrt(2 / 2000)


def test_steps_past_two_to_the_32_get_new_words():
    assert Clock.at(2**32 - 1).tick() == Clock.at(2**32)
    assert not np.any(noise(8, 5).start == noise(8, 2**32 + 5).start)


def test_exp2_is_as_accurate_as_float32():
    x = np.linspace(0, 96, 100_001, dtype=np.float32)
    # A GPU's goes through x ln 2, and so rounds the exponent once more.
    allowed = 3e-7 + 6e-8 * x * (jax.default_backend() != "cpu")
    assert (np.abs(np.asarray(exp2(x), float) / 2.0 ** x.astype(float) - 1) < allowed).all()


def test_a_chance_below_the_last_bit_is_not_rounded_away():
    # Given the one word in 2^31 that can, a chance of 2^-35 must come up one time in 16.
    zeros = np.zeros(2**16, U32)
    smallest = noise(2**16)._replace(start=zeros, mask=zeros)
    rule = HeatBath(smallest, np.float32(35))
    defied = np.asarray(rule.goes_up(U32(0), np.float32(1), False))
    assert abs(defied.mean() - 1 / 16) < 4 * np.sqrt(15 / 256 / 2**16)


def test_a_wide_product_is_exact():
    words = np.append(np.random.default_rng(0).integers(2**32, size=200), [0, 2**16, 2**32 - 1])
    one, other = np.meshgrid(words.astype(np.uint64), words.astype(np.uint64))
    for product in (wide_product, jax.jit(jax.vmap(wide_product))):
        high, low = np.array(product(one.astype(U32), other.astype(U32)), np.uint64)
        np.testing.assert_array_equal(high << 32 | low, one * other)
