"""What the driver's jobs for `solve` share, and the one that needs no chains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxanneal import text
from jaxanneal.solver.budget import Budget
from jaxanneal.solver.elite import Elite
from jaxanneal.solver.problem import Problem
from jaxanneal.solver.result import objective_of


class Finder:
    """Holds the best states so far, and the reasons to stop."""

    title = "Solving"
    first_chunk = 1

    def __init__(
        self, problem: Problem, elite: Elite, budget: Budget, target: float | None, seed: int
    ) -> None:
        self.problem, self.elite, self.budget = problem, elite, budget
        self.target, self.seed = target, seed
        self.converged = False
        self.methods = dict.fromkeys(problem.used)

    @property
    def optimal(self) -> bool:
        return self.elite.energy <= self.problem.lower_bound

    def stop_reason(self) -> str | None:
        if self.elite.reaches(self.target):
            return "target"
        return "converged" if self.converged or self.optimal else self.budget.exhausted()

    def finished(self) -> bool:
        return self.stop_reason() is not None

    def progress(self) -> tuple[float | None, str]:
        best = objective_of(self.elite.model, self.elite.energy)
        status = f"best {best:.10g}" if len(self.elite.energies) else "nothing found yet"
        return self.budget.fraction(), f"{status}, {text.count(self.budget.sweeps, 'sweep')}"

    def offer(self, states: Any, rng: np.random.Generator) -> np.ndarray:
        """Show the elite some states of the core, and give their true energies."""
        lifted = self.problem.lift(states, rng)
        return self.elite.offer(lifted, self.budget)


class Listing(Finder):
    """Goes through the states from the lowest energy up, so the first feasible one is optimal."""

    def __init__(self, *shared: Any, batches: Iterator[np.ndarray]) -> None:
        super().__init__(*shared)
        self.batches = batches

    @property
    def optimal(self) -> bool:
        return self.converged and bool(len(self.elite.energies))

    def advance(self, steps: int) -> int:
        states, rng = next(self.batches, None), np.random.default_rng(self.seed)
        if states is not None:
            if (
                "exact reductions" in self.methods
            ):  # each lift settles the ties among the removed sites afresh
                states = np.concatenate([states[: self.elite.size], *[states[:1]] * 7])
            worst = self.offer(states, rng).max()
        self.converged = states is None or self.elite.energy <= worst
        return 1

    def wind_up(self) -> None:
        if not self.converged and self.elite.feasible is None:
            self.advance(1)

    def snapshot(self) -> None:
        """Listing again takes no longer than reading a file."""
