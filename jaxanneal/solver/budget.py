"""The limits of a search, in seconds and in sweeps."""

import math
from time import monotonic

from jaxanneal.driver.devices import greatest_over_hosts


class Budget:
    """Tells the time, on which all hosts agree, and how many sweeps still fit."""

    def __init__(self, time_limit: float | None, num_sweeps: int | None) -> None:
        self.time_limit, self._began = time_limit, monotonic()
        self.deadline = math.inf if time_limit is None else time_limit
        self.num_sweeps = math.inf if num_sweeps is None else num_sweeps
        self.sweeps = 0
        self.reserve = 0.0  # seconds that winding up a round takes
        self._recent = 0.0, 0.0  # sweeps, and their seconds

    @property
    def limited(self) -> bool:
        return min(self.deadline, self.num_sweeps) < math.inf

    def now(self) -> float:
        return greatest_over_hosts(monotonic() - self._began)[0]

    def resume(self, seconds: float, sweeps: int) -> None:
        self._began, self.sweeps = monotonic() - seconds, sweeps

    def excuse_compiling(self, since: float) -> None:
        """Compiling counts against the limit, but leaves half of the time that there was."""
        self.deadline = max(self.deadline, self.now() + (self.deadline - since) / 2)

    def spend(self, sweeps: int, seconds: float) -> None:
        self.sweeps += sweeps
        self._recent = 0.7 * self._recent[0] + sweeps, 0.7 * self._recent[1] + seconds

    def expect(self, sweep_seconds: float) -> None:
        """Start from this guess of the speed."""
        self._recent = 1.0, sweep_seconds

    def left(self, until: float | None = None, num_sweeps: float | None = None) -> float:
        """How many sweeps can be made before the time `until`, by default the deadline."""
        left = (num_sweeps or self.num_sweeps) - self.sweeps
        if self.deadline < math.inf:
            seconds = (self.deadline if until is None else until) - self.reserve - self.now()
            left = min(left, max(seconds, 0) * self._recent[0] / self._recent[1])
        return left

    def overtime(self) -> float:
        """How many sweeps would run just past the deadline."""
        return self.left(1.02 * self.deadline + self.reserve, math.inf)

    def exhausted(self) -> str | None:
        """The limit that has been reached, if any."""
        if self.sweeps >= self.num_sweeps:
            return "num_sweeps"
        late = self.deadline < math.inf and self.deadline - self.now() <= min(
            self.reserve, self.deadline / 20
        )
        return "time_limit" if late else None

    def fraction(self) -> float | None:
        shares = self.sweeps / (self.num_sweeps or 1), self.now() / (self.deadline or 1)
        return min(max(shares), 1) if self.limited else None
