import numpy as np
import pytest

from jaxanneal.kernels.common.randomness import U32, philox
from jaxanneal.kernels.multispin.bit_planes import ALL
from jaxanneal.kernels.multispin.dice import PLANES, Odds, bernoulli_bits, in_fixed_point

SEED = np.array([[1], [2], [3]], U32)


def dice(*chances, firsts=None):
    values = 2 * np.rint(np.multiply(chances, 2**31)).astype(U32)
    return Odds(values.reshape(1, -1, 1), SEED, firsts).dice()


@pytest.mark.parametrize("chance", [0.3, 31 / 32, 1 / 2048, 1e-5])
def test_draws_in_one_word_are_independent(chance):
    count = 2**20
    heads = np.bitwise_count(dice(chance).thrown([ALL], np.arange(count, dtype=U32))).astype(float)
    assert abs(heads.mean() - 32 * chance) < 4 * np.sqrt(32 * chance * (1 - chance) / count)
    pairs = heads * (heads - 1)
    assert abs(pairs.mean() - 32 * 31 * chance**2) < 4 * max(pairs.std(), 0.01) / np.sqrt(count)


def test_each_part_of_a_word_has_its_own_chance():
    count, chances = 2**20, np.array([0.2, 3e-4])
    words = dice(*chances, firsts=U32(0xFFFF)).thrown([ALL], np.arange(count, dtype=U32))
    found = np.bitwise_count([words & 0xFFFF, words >> 16]).mean(1) / 16
    assert (np.abs(found - chances) < 4 * np.sqrt(chances / (16 * count))).all()


def test_three_draws_that_outlast_the_planes_share_no_bits():
    tails = philox((U32(1), U32(2)), (np.arange(2**14, dtype=U32), 0, 0, 0))[:2]
    words = [np.full(2**14, U32(7))] * PLANES + list(tails)
    heads = np.asarray(bernoulli_bits([ALL], dice(2.0 ** -(PLANES + 1)).chances, words))
    counts = np.bincount(heads)
    assert len(counts) == 8
    assert np.abs(counts - 2048).max() < 4 * np.sqrt(2048)


def test_chances_below_the_last_bit_keep_their_mean():
    words = philox((U32(1), U32(2)), (np.arange(10**5, dtype=U32), 0, 0, 0))[0]
    rounded = np.asarray(in_fixed_point(np.float32(0.2 * 2.0**-32), words))
    assert abs(rounded.mean() - 0.2) < 4 * np.sqrt(0.36 / 10**5)
