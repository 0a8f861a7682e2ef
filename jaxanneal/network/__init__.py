"""Bandwidth sharing: the best rates of a network, and the dynamics that reach them."""

from jaxanneal.network.curves import (
    alpha_fair_utility,
    custom,
    linear_utility,
    log_utility,
    mm1_cost,
    power_cost,
    quadratic_cost,
)
from jaxanneal.network.dynamics import simulate
from jaxanneal.network.examples import example
from jaxanneal.network.model import Network
from jaxanneal.network.optimize import Optimum, maximize, optimum
from jaxanneal.network.route_choice import RouteChoice, choose_routes
from jaxanneal.network.route_model import RouteModel
from jaxanneal.network.scenario import Scenario, read
from jaxanneal.network.trajectory import Trajectory

__all__ = [
    "Network",
    "Optimum",
    "RouteChoice",
    "RouteModel",
    "Scenario",
    "Trajectory",
    "alpha_fair_utility",
    "choose_routes",
    "custom",
    "example",
    "linear_utility",
    "log_utility",
    "maximize",
    "mm1_cost",
    "optimum",
    "power_cost",
    "quadratic_cost",
    "read",
    "simulate",
]
