"""Narrower blocks, which give each of several GPUs a share of the chains and change no number."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxanneal._core import functions
from jaxanneal._core.pytrees import PyTree
from jaxanneal._core.target import Target
from jaxanneal.driver.costs import Steps
from jaxanneal.models.base import Model

_LEAST_WORK = 1 / 4  # of a share's step, beside the time of its launches
_FEWEST_GRAINS = 64  # in the widest block, so that shares come out even


def grain_of(widest: int, target: Target) -> int:
    """Blocks start at multiples of this, on any number of devices, so sums can be cut there."""
    if target.on_cpu:  # its blocks are narrow already
        return widest
    return math.gcd(widest, 1 << (max(widest // _FEWEST_GRAINS, 1).bit_length() - 1))


def share_of(steps: Steps, target: Target, widest: int, multiple: int, splits: bool = False) -> int:
    """The width of a block: `widest` on one device, or else a `multiple` that keeps more busy.

    A block that `splits` is left whole unless each device can have one.
    """
    count, num_devices = steps.num_chains, len(target.devices)
    if target.on_cpu or num_devices == 1:
        return widest
    if not splits:
        floor, work = steps.on_gpu()
        num_devices = int(np.clip(work / (_LEAST_WORK * floor), 1, num_devices))
    num_blocks = num_devices * -(-count // (widest * num_devices))
    width = min(-(-count // (num_blocks * multiple)) * multiple, widest)
    return widest if splits and -(-count // width) < num_devices else width


def rounds_by_width(tree: PyTree, model: Model) -> bool:
    """Whether a function in `tree` may add floats in an order that follows a block's width."""
    largest = max(map(abs, model.state_bounds() or [math.inf]))
    return any(_takes_float_arrays(each, largest) for each in functions.functions_in(tree))


def _takes_float_arrays(function: functions.Traced, largest: float) -> bool:
    """Apart from a sum of the state, as in a mean of spins, if that is exact in any order."""
    jaxpr = function.program.jaxpr
    states, exact = set(map(id, jaxpr.jaxpr.invars[len(function.constants) :])), set()
    for equation in functions.equations(jaxpr):
        name, operands = equation.primitive.name, equation.invars
        if name == "convert_element_type" and id(operands[0]) in states:
            made = equation.outvars[0]
            if (
                _is_float(made)
                and largest * made.aval.size <= 2 ** jnp.finfo(made.aval.dtype).nmant
            ):
                exact.add(id(made))
        is_exact = name == "reduce_sum" and id(operands[0]) in exact
        if not is_exact and any(var.aval.size > 1 and _is_float(var) for var in operands):
            return True
    return False


def _is_float(var: Any) -> bool:
    return jnp.issubdtype(var.aval.dtype, jnp.inexact)
