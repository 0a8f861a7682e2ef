"""The programs of `network` and `exact` are as accurate on a GPU, and repeat bit for bit."""

import importlib
import pkgutil
from unittest import mock

import h100
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxanneal import exact
from jaxanneal import network as nw
from tests import zoo
from tests.cuda import faults
from tests.network.helpers import random_routes


def small():
    return nw.example("example3")


def large(utility=nw.log_utility):
    """Too large for its routing to be held as a matrix."""
    return nw.Network(random_routes(np.random.default_rng(0), 300, 200), utility())


def maximized_in_a_batch():
    """In float32, where a product may lose precision."""
    problems = jax.tree.map(lambda leaf: np.stack([leaf] * 32), small().problem)
    return jax.jit(jax.vmap(nw.maximize)).lower(*h100.on_device((problems,)))


def own_curves():
    nw.Network([[0], [0]], nw.custom(lambda x: jnp.log1p(x)), nw.custom(lambda y: y**4))


def coupled_curve():
    nw.Network([[0], [0]], nw.custom(lambda x: jnp.log1p(x[::-1])))


def swept(name, **options):
    return lambda: exact.gamma_sweep(zoo.model(name), [0.5], num_steps=10, **options)


# The jitted function, and a call that reaches it.
CASES = [
    ("network.model._values", lambda: small().value([1, 1, 1])),
    ("network.optimize._runs_away", lambda: nw.optimum(small())),
    ("network.price_iteration.iterate_prices", lambda: nw.maximize(large().problem)),
    ("network.optimize.follow_central_path", lambda: nw.maximize(large(nw.linear_utility).problem)),
    ("network.dynamics._follow", lambda: nw.simulate(small(), 1, [1])),
    ("network.route_model.least_energies", lambda: nw.RouteModel([[[0], [1]]] * 2).energy([0, 1])),
    ("network.binding._depends_on_others", coupled_curve),
    ("network.binding._probe_utility", own_curves),
    ("network.binding._probe_cost", own_curves),
    ("exact.recursion._run", swept("potts", observable="energy")),
    ("exact.matrix._apply", lambda: exact.transition_matrix(zoo.model("landscape"), 1.0)),
    ("exact.learning._descend", lambda: exact.best_schedule(zoo.model("landscape"), 4)),
    ("exact.sweep._on_grid", swept("potts", schedule=lambda gamma, n: gamma * n)),
]


class Reached(BaseException):
    pass


def jitted(path):
    return pkgutil.resolve_name(f"jaxanneal.{path}")


def zeros(callback, shapes, *arguments, **options):
    return jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)


def lowered(path, call):
    def stop(*arguments):
        raise Reached(h100.on_device(arguments), jax.enable_x64.value)

    with mock.patch(f"jaxanneal.{path}", stop), pytest.raises(Reached) as reached:
        call()
    arguments, in_64_bits = reached.value.args
    # diffrax raises its errors through callbacks, which cannot be lowered without a device.
    with jax.enable_x64(in_64_bits), mock.patch.object(jax, "pure_callback", zeros):
        return jitted(path).lower(*arguments)


def test_every_jitted_function_has_a_case():
    found = {
        value
        for package in (nw, exact)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, jax.stages.Wrapped) and value.__module__ == module.name
    }
    assert found == {jitted(path) for path, _ in CASES}


@pytest.mark.parametrize(("path", "call"), CASES, ids=[path for path, _ in CASES])
def test_arithmetic_is_exact_and_repeats(path, call):
    entry = faults.compiled(lowered(path, call))
    assert not faults.tf32_products(entry)
    assert not faults.float_atomics(entry)


def test_a_batch_in_float32_is_exact_and_repeats():
    entry = faults.compiled(maximized_in_a_batch())
    assert not faults.tf32_products(entry)
    assert not faults.float_atomics(entry)
