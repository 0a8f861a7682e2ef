"""Problems so small that every state can be listed, which proves the optimum without compiling."""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from jaxanneal.models.base import Model, ProductModel
from jaxanneal.models.binary.quadratic import Quadratic
from jaxanneal.models.finite.numbered import Numbered
from jaxanneal.models.tours.tour import Tour

_BATCH = 256


def is_listable(model: Model) -> bool:
    if isinstance(model, Quadratic):
        return model.num_sites <= 18
    if isinstance(model, ProductModel):
        return model.num_sites <= 64 and math.prod(map(len, model.site_values())) <= 2**16
    return model.num_cities <= 9 if isinstance(model, Tour) else isinstance(model, Numbered)


def states_by_energy(model: Any) -> Iterator[np.ndarray]:
    """All states in batches, from the lowest energy up."""
    if isinstance(model, Quadratic):
        energies = _quadratic_energies(model)
    elif isinstance(model, ProductModel):
        energies = model.energy(_decode(model, np.arange(math.prod(map(len, model.site_values())))))
    elif isinstance(model, Tour):
        energies = model.energy(_round_trips(model.num_cities))
    else:
        energies = model.energies
    # Most searches end with the first batch, which needs no full sort.
    order = np.argpartition(energies, min(_BATCH, len(energies) - 1))
    for part in np.split(order, [_BATCH]):
        part = part[np.lexsort((part, energies[part]))]
        for first in range(0, len(part), _BATCH):
            yield _decode(model, part[first : first + _BATCH])


def _decode(model: Model, numbers: np.ndarray) -> np.ndarray:
    """The states with these places in lexicographic order."""
    if isinstance(model, Tour):
        return _round_trips(model.num_cities)[numbers]
    if not isinstance(model, ProductModel):
        return numbers.astype(np.int32)
    states = np.empty((len(numbers), model.num_sites), np.int32)
    for site, values in reversed(list(enumerate(model.site_values()))):
        numbers, digits = np.divmod(numbers, len(values))
        states[:, site] = np.asarray(values)[digits]
    return states.reshape(len(states), *model.shape)


@cache
def _round_trips(num_cities: int) -> np.ndarray:
    """Each round trip once: from city 0, towards the lower of its neighbours."""
    orders = itertools.permutations(range(1, num_cities))
    return np.array([(0, *rest) for rest in orders if rest[:1] <= rest[-1:]], np.int32)


def _quadratic_energies(model: Quadratic) -> np.ndarray:
    """Adds one site at a time, keeping the field of each state on the sites still to come."""
    values, weights = np.array(model.values, float), np.zeros((model.num_sites,) * 2)
    weights[*model.pairs.T] = model.weights
    energies, fields = np.zeros(1), model.linear[:, None]
    for site in range(model.num_sites):
        # The new site varies slowest, so this goes from the last site to the first.
        last = model.num_sites - 1 - site
        energies = np.concatenate([energies + value * fields[last] for value in values])
        pull = weights[:last, last, None]
        fields = np.concatenate([fields[:last] + value * pull for value in values], axis=1)
    return energies
