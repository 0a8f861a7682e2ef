import pytest

from jaxanneal.solver import budget
from jaxanneal.solver.islands import Islands


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only in sweeps, at `clock.per_sweep` seconds each."""

    class Clock:
        now, per_sweep = 0.0, 1e-3

    advance = Islands.advance

    def timed(self, sweeps, stages):
        Clock.now += 1e-5 + Clock.per_sweep * sweeps
        advance(self, sweeps, stages)

    monkeypatch.setattr(Islands, "advance", timed)
    monkeypatch.setattr(budget, "monotonic", lambda: Clock.now)
    return Clock
