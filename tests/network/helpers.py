"""Networks with known answers, and the KKT conditions written apart from the library."""

import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxanneal import network as nw
from tests.support import REFERENCE

NETWORKS = REFERENCE["networks"]


def reference_network(name):
    definition = NETWORKS[name]["definition"]
    utility = {"log": nw.log_utility, "linear": nw.linear_utility}[definition["utility"]]
    return nw.Network(
        definition["routes"], utility(definition["weights"]), nw.quadratic_cost(definition["costs"])
    )


def random_routes(rng, flows, links):
    """Routes of 1 to 3 links. Equal sizes give equal shapes, and so share compiled code."""
    routes = [rng.choice(links, 1 + flow % 3, replace=False) for flow in range(flows)]
    starts = np.cumsum([0, *map(len, routes)])
    return scipy.sparse.csr_array(
        (np.ones(starts[-1]), np.concatenate(routes), starts), (flows, links)
    )


def kkt_residual(routes, rates, marginal, price):
    """`marginal` and `price` are U′ and M′ as NumPy functions."""
    assert (rates >= 0).all()
    gain, loss = marginal(rates), routes @ price(routes.T @ rates)
    excess = np.where(rates > 0, abs(gain - loss), np.maximum(gain - loss, 0))
    return np.max(excess / np.maximum(np.maximum(gain, loss), 1e-300))


def kinked(rates):
    """A utility whose optimum cannot meet the KKT conditions."""
    return jnp.minimum(3 * rates, 1.5)
