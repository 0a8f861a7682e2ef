"""What `optimum` and `simulate` return."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxanneal._core import storage, text
from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.network.events import Events
from jaxanneal.network.model import Network
from jaxanneal.network.names import Names, has_tracers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Optimum(storage.Storable):
    """The rates that maximise V, in the order of `network.flows` and `network.links`."""

    kind = "network_optimum"

    rates: np.ndarray  # (flows,)
    loads: np.ndarray  # (links,)
    prices: np.ndarray  # (links,): M′ of the loads
    value: float
    kkt_residual: float  # the largest violation of a flow, relative to its U′ or its route's price
    iterations: int
    without: tuple[Hashable, ...]  # the flows that were left out
    network: Network

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, most_flows: int = _MAX_ROWS, **more: Sequence[str]) -> str:
        """What it prints, with `more` columns in the table of the flows."""
        return "\n\n".join(
            [
                f"{self.network}\nV = {self.value:.10g}, with a relative KKT residual of "
                f"{self.kkt_residual:.1e}",
                _table(self.network.flow_names, {"rate": self.rates, **more}, most_flows),
                _table(self.network.link_names, {"load": self.loads, "price": self.prices}),
            ]
        )


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(storage.Storable):
    """The dynamics at the recorded times. It is a pytree, so `jax.vmap` can return it."""

    kind = "network_trajectory"

    times: np.ndarray  # (time,)
    rates: np.ndarray  # (*batch, time, flows)
    loads: np.ndarray  # (*batch, time, links)
    prices: np.ndarray  # (*batch, time, links)
    lyapunov: np.ndarray  # (*batch, time): V
    lyapunov_rate: np.ndarray  # (*batch, time): dV/dt
    initial_rates: np.ndarray  # (*batch, flows)
    gain: np.ndarray  # (*batch, flows)
    tolerance: float = field(metadata=STATIC)
    events: Events = field(metadata=STATIC)
    network: Network = field(metadata=STATIC)

    @property
    def joins(self) -> dict[Hashable, list[float]]:
        return self.events.by_flow(self.network.flows, is_join=True)

    @property
    def leaves(self) -> dict[Hashable, list[float]]:
        return self.events.by_flow(self.network.flows, is_join=False)

    def plot(
        self, path: storage.FilePath | None = None, *, flows: Sequence[Hashable] | None = None
    ) -> "Figure":
        """Draw the rates with their optima, V(t) and, for two flows, the path over V's contours.

        `flows` names the rates to draw; by default they are the first ten.
        """
        from jaxanneal.network.plots import plot_trajectory

        return plot_trajectory(self, path, flows)

    def __repr__(self) -> str:
        if has_tracers(self) or not hasattr(self.rates, "shape"):
            return f"Trajectory of {self.network}"
        times, rates, values, rises = self.flattened(
            self.times[..., None],
            self.rates,
            self.lyapunov[..., None],
            self.lyapunov_rate[..., None],
        )
        first, last = times[0, [0, -1], 0]
        batch = f"; the first of a batch of {len(rates):,}" if self.rates.ndim > 2 else ""
        columns = {f"rate at t = {first:g}": rates[0, 0], f"rate at t = {last:g}": rates[0, -1]}
        return (
            f"{self.network}\n{text.count(times.shape[1], 'time')}{batch}\n"
            f"V goes from {values[0, 0, 0]:.10g} to {values[0, -1, 0]:.10g}, where dV/dt = "
            f"{rises[0, -1, 0]:.2g}\n\n{_table(self.network.flow_names, columns)}"
        )

    @staticmethod
    def flattened(*arrays: Any) -> list[np.ndarray]:
        """Arrays shaped (*batch, time, any), each with exactly one batch axis."""
        return [np.asarray(array).reshape(-1, *array.shape[-2:]) for array in arrays]


def _table(names: Names, columns: dict[str, Any], most: int = _MAX_ROWS) -> str:
    def cell(value: Any) -> str:
        return value if isinstance(value, str) else f"{value:.7g}"

    shown = range(min(len(names), most))
    rows = [[names.labels[i], *(cell(column[i]) for column in columns.values())] for i in shown]
    more = f"\nand {len(names) - len(rows):,} more" if len(names) > len(rows) else ""
    return text.table([names.noun, *columns], rows) + more
