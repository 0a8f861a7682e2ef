"""When flows join and leave."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import checks
from jaxanneal.network.names import Names


@dataclass(frozen=True, eq=False)
class Events:
    """Joins and leaves in the order of time. Those of one flow alternate."""

    kind = "network_events"

    times: np.ndarray
    flows: np.ndarray  # positions
    is_join: np.ndarray

    def phases(self, num_flows: int, until: float) -> Iterator[tuple[float, float, np.ndarray]]:
        """The stretches between events from 0 to `until`: start, end, and who is present."""
        present = np.ones(num_flows, bool)
        flows, first = np.unique(self.flows, return_index=True)
        present[flows] = ~self.is_join[first]
        for begin, end in pairwise([0.0, *self.changes(until), until]):
            now = self.times == begin
            present[self.flows[now]] = self.is_join[now]
            yield float(begin), float(end), present.copy()

    def by_flow(self, labels: Sequence[Hashable], is_join: bool) -> dict[Hashable, list[float]]:
        """The joins, or the leaves, as `simulate` takes them."""
        times: dict[Hashable, list[float]] = {}
        for event in np.flatnonzero(self.is_join == is_join):
            times.setdefault(labels[self.flows[event]], []).append(float(self.times[event]))
        return times

    def changes(self, until: float) -> np.ndarray:
        """The distinct times of events after 0 and up to `until`."""
        return np.unique(self.times[(self.times > 0) & (self.times <= until)])


def parse_events(
    joins: Mapping[Any, ArrayLike] | None, leaves: Mapping[Any, ArrayLike] | None, flows: Names
) -> Events:
    """Each of `joins` and `leaves` is None, or a dict from a flow to a time or a list of times."""
    events = []
    for what, given in (("joins", joins), ("leaves", leaves)):
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{what} must be a dict from flows to times, got {given!r:.60}")
        for label, listed in (given or {}).items():
            checks.unmasked(what, listed)
            flow, times = flows.position(label, what), np.ravel(listed)
            if times.dtype.kind not in "iuf" or not (times >= 0).all():
                raise ValueError(f"{flows[flow]} {what} at {listed!r:.60}, not a time from 0 on")
            events += [(float(time), flow, what) for time in times if np.isfinite(time)]
    events.sort()
    latest: dict[int, tuple[float, str]] = {}
    for time, flow, what in events:
        if flow in latest and (latest[flow][0] == time or latest[flow][1] == what):
            raise ValueError(
                f"{flows[flow]} {latest[flow][1]} at {latest[flow][0]:g} and {what} at {time:g}: "
                "its joins and leaves must alternate, at different times"
            )
        latest[flow] = time, what
    return Events(
        times=np.array([time for time, _, _ in events], float),
        flows=np.array([flow for _, flow, _ in events], int),
        is_join=np.array([what == "joins" for _, _, what in events], bool),
    )
