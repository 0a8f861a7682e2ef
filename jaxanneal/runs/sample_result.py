"""What `sample` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxanneal import text
from jaxanneal.models.base import Model
from jaxanneal.storage import Storable

R_HAT_LIMIT = 1.05


@dataclass(frozen=True, eq=False, repr=False)
class SampleResult(Storable):
    """Averages at fixed temperatures. Given a list of β, every array has it as a first axis."""

    kind = "sample"

    beta: Any
    mean: Any  # (*observable)
    error: Any  # the standard error of `mean`; NaN where not `resolved`
    resolved: Any  # whether enough chains differ to estimate the error
    r_hat: Any  # split R-hat: near 1 if the chains have mixed; NaN if nothing varied
    chain_means: np.ndarray  # (chain, *observable)
    states: Any  # (chain, *state), the last of each chain
    model: Model
    observable: str
    initial_state: Any
    kernel: str
    layout: str  # the tuned form of the kernel that ran
    num_chains: int
    num_steps: int
    burn_in: int
    seed: int
    interrupted: bool

    def cautions(self) -> list[str]:
        """Reasons not to take the estimates at face value."""
        found = []
        if (high := self._worst_r_hat() > R_HAT_LIMIT).any():
            betas = ", ".join(f"{beta:g}" for beta in np.atleast_1d(self.beta)[high])
            found.append(
                f"the chains have not mixed at β = {betas} "
                f"(R-hat {self._worst_r_hat()[high].max():.3g}, above {R_HAT_LIMIT}), "
                "so the mean may be further off than its error says"
            )
        if self.interrupted:
            found.append(f"interrupted after {text.count(self.num_steps, 'counted step')}")
        return found

    def _worst_r_hat(self) -> np.ndarray:
        by_beta = np.reshape(
            self.r_hat, (np.size(self.beta), np.size(self.r_hat) // np.size(self.beta))
        )
        return np.fmax.reduce(by_beta, axis=1, initial=np.nan)

    def __repr__(self) -> str:
        shape = np.shape(self.mean)[np.ndim(self.beta) :]
        means, errors = (
            np.reshape(x, (np.size(self.beta), *shape)) for x in (self.mean, self.error)
        )
        rows = [
            (
                f"{beta:g}",
                np.array2string(mean.ravel(), precision=4, threshold=6)
                if shape
                else text.with_error(mean, error),
                "unresolved" if np.isnan(r_hat) else f"{r_hat:.3f}",
            )
            for beta, mean, error, r_hat in zip(
                np.atleast_1d(self.beta), means, errors, self._worst_r_hat(), strict=True
            )
        ]
        return "\n".join(
            [
                *(f"WARNING: {caution}" for caution in self.cautions()),
                f"{self.model}: {text.count(self.num_chains, 'chain')}, "
                f"{text.count(self.num_steps, 'step')} after {self.burn_in:,}, seed {self.seed}",
                text.table(["β", self.observable, "R-hat"], rows),
            ]
        )
