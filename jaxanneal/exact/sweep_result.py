"""What `exact.gamma_sweep` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxanneal import storage


@dataclass(frozen=True, eq=False)
class ExactSweep(storage.Storable):
    """The exact statistics of A_n and X_n, in float64 arrays shaped (γ, n, *observable)."""

    kind = "exact_sweep"

    gammas: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    expectation: np.ndarray
    distance: np.ndarray
    at_minimum: np.ndarray
    law: Any
    final_law: np.ndarray
    model: Any
    constants: Any
    observable: str
    observable_values: Any
    schedule: str | None
    n0: float
    initial_state: Any
    initial_law: Any
    kernel: str
    num_steps: int
    interrupted: bool
