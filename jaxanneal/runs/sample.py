"""`sample`: averages at fixed temperatures, with errors from the spread of independent chains."""

import math
import warnings

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxanneal import estimators, schedules
from jaxanneal._core import checks, limits, storage, sums
from jaxanneal._core.pytrees import PyTree, take
from jaxanneal.driver import hosts, placement
from jaxanneal.driver.checkpoint import Checkpoint
from jaxanneal.driver.chunks import drive
from jaxanneal.driver.runner import Recorder, Runner
from jaxanneal.kernels.base import widen
from jaxanneal.mcmc.loop import Tally
from jaxanneal.mcmc.observables import ObservableLike, observable_name
from jaxanneal.models.base import Model
from jaxanneal.models.wrappers import replicated
from jaxanneal.runs.plan import Plan
from jaxanneal.runs.power_sums import checked_totals
from jaxanneal.runs.sample_result import SampleResult


@hosts.job
def sample(
    model: Model,
    beta: ArrayLike,
    *,
    num_chains: int,
    num_steps: int,
    burn_in: int | None = None,
    observable: ObservableLike = "energy",
    initial_state: PyTree = None,
    kernel: str | None = None,
    replicas: int = 1,
    seed: int | None = None,
    checkpoint: storage.FilePath | None = None,
    memory_limit: float | None = None,
    progress: bool | None = None,
) -> SampleResult:
    """Estimate the mean of an observable under the Gibbs measure π_β ∝ exp(−βU).

    Warns if R-hat shows that the chains have not mixed. Ctrl-C returns what has been computed.

    Args:
        model: The energy to sample from.
        beta: The inverse temperature, or a list of them, which adds a first axis to the results.
        num_chains: How many chains to run at each β.
        num_steps: How many steps to average over, after the burn-in.
        burn_in: How many steps to discard first; by default `num_steps`.

    The other arguments are those of `gamma_sweep`.
    """
    betas = checks.number_list("beta", beta, 0)
    num_steps = checks.integer("num_steps", num_steps, 1, limits.STEPS)
    burn_in = checks.integer("burn_in", num_steps if burn_in is None else burn_in)
    last = checks.integer("burn_in + num_steps", burn_in + num_steps, 1, limits.STEPS)
    cooling = schedules.constant(betas)
    model = replicated(model, replicas)
    plan = Plan(
        model,
        kernel,
        observable,
        cooling,
        np.asarray(cooling.beta),
        num_chains,
        initial_state,
        memory_limit,
        length=placement.length(last, checkpoint),
        burn_in=burn_in,
    )
    settings = {"job": "sample", "beta": betas.tolist(), "num_steps": num_steps}
    saved = Checkpoint(checkpoint, lambda: settings | plan.settings(), seed)
    bytes_per_chain = 5 * plan.state_size + 160 * math.prod(plan.observable.shape)
    job = plan.runner(last, saved, plan.total_chains * bytes_per_chain)
    job.recorder = recorder = _ChainSums(plan, [burn_in, burn_in + num_steps // 2, last], saved)
    interrupted = drive(job, saved, progress)
    if interrupted:
        recorder.end_early(job)

    def shaped(array: np.ndarray) -> np.ndarray:
        return array if np.ndim(beta) else array[0]

    result = SampleResult(
        beta=shaped(betas),
        **jax.tree.map(shaped, recorder.statistics()),
        model=model,
        observable=observable_name(model, observable),
        initial_state=plan.initial_state,
        kernel=plan.transition.name,
        layout=plan.process.kernel.name,
        num_chains=plan.num_chains,
        num_steps=max(recorder.marks[2] - burn_in, 0),
        burn_in=burn_in,
        seed=saved.seed,
        interrupted=interrupted,
    )
    for caution in result.cautions():
        warnings.warn(caution, stacklevel=3)
    return result


class _ChainSums(Recorder):
    """Each chain's sums at three marks: the end of the burn-in, half way, and the end."""

    wants_states = True

    def __init__(self, plan: Plan, marks: list[int], saved: Checkpoint) -> None:
        self.plan, self.marks, self.steps = plan, marks, np.unique(marks)
        shape = (*plan.observable.shape, plan.total_chains)
        self.arrays: dict[str, PyTree] = (saved.stored or {}).get("recorder") or {
            "totals": np.where(np.equal(marks, 0), 0.0, np.nan) * np.ones((*shape, 1)),
            "squares": np.zeros((*shape, 3)),
            "centre": np.zeros(shape),
            "states": None,
        }

    def absorb(self, records: np.ndarray, chains: range, tally: Tally) -> None:
        for place, step in enumerate(self.steps[records]):
            self._note(np.equal(self.marks, step), chains, take(tally, place))

    def _note(self, marks: np.ndarray, chains: range, tally: Tally) -> None:
        where, unit = slice(chains.start, chains.stop), self.plan.unit
        totals = checked_totals(self.plan, tally, self.marks[marks.argmax()]) / unit
        self.arrays["totals"][..., where, marks] = totals[..., None]
        self.arrays["squares"][..., where, marks] = sums.value(tally.squares, np.float64)[..., None]
        parts = zip(self.plan.scales, tally.centre, strict=True)
        self.arrays["centre"][..., where] = sum(s / unit * part.astype(float) for s, part in parts)

    def absorb_states(self, chains: range, states: PyTree) -> None:
        leaves = jax.tree.leaves(states)
        if self.arrays["states"] is None:
            count = self.plan.total_chains
            self.arrays["states"] = [np.zeros((count, *x.shape[1:]), x.dtype) for x in leaves]
        for kept, leaf in zip(self.arrays["states"], leaves, strict=True):
            kept[chains.start : chains.stop] = leaf

    def snapshot(self) -> dict[str, PyTree]:
        return self.arrays

    def end_early(self, job: Runner) -> None:
        """Move the end to where the chains stopped, unless a whole batch of them got further."""
        if (step := job.reached()[1]) == job.num_steps:
            return
        moved, self.marks = np.greater(self.marks, step), np.minimum(self.marks, step).tolist()
        for chains, tally in job.tallies():
            self._note(moved, chains, tally)
        job.report_states()

    def statistics(self) -> dict[str, PyTree]:
        """The arrays of a `SampleResult`, each with an axis of temperatures first."""
        temperatures = (self.plan.num_temperatures, self.plan.num_chains)

        def by_chain(array: np.ndarray) -> np.ndarray:
            array = array.reshape(*self.plan.observable.shape, *temperatures, array.shape[-1])
            return np.moveaxis(array, (-3, -2, -1), (0, 1, 2))

        totals, squares = by_chain(self.arrays["totals"]), by_chain(self.arrays["squares"])
        centre = by_chain(self.arrays["centre"][..., None])
        with np.errstate(all="ignore"):
            means = (totals[:, :, 2] - totals[:, :, 0]) / np.float64(self.marks[2] - self.marks[0])
            # Chains that an interruption never reached hold NaN.
            count = np.isfinite(means).sum(1).astype(float)
            shifted = means - means[:, :1]
            shift = np.nansum(shifted, 1) / count
            second, fourth = (np.nansum((shifted - shift[:, None]) ** k, 1) / count for k in (2, 4))
            mean = self.plan.readout.offset + self.plan.unit * (means[:, 0] + shift)
            moments = estimators.from_central(np, count, mean, second, fourth, self.plan.unit)
            halves = np.diff(self.marks), np.diff(totals, axis=2), np.diff(squares, axis=2)
            r_hat = _split_r_hat(*halves, centre)
        states = [leaf.reshape(*temperatures, *leaf.shape[1:]) for leaf in self.arrays["states"]]
        structure = jax.tree.structure(self.plan.model.state_like())
        return {
            "mean": moments.mean,
            "error": moments.mean_error,
            "resolved": moments.resolved,
            "r_hat": r_hat,
            "chain_means": self.plan.readout.offset + self.plan.unit * means,
            "states": jax.tree.unflatten(structure, widen(states)),
        }


def _split_r_hat(
    lengths: np.ndarray, totals: np.ndarray, squares: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Gelman and Rubin's R-hat over half chains, from sums shaped (β, chain, half, ...)."""
    halves = lengths >= 2
    steps = lengths[halves].reshape(-1, *[1] * (totals.ndim - 3))
    means = totals[:, :, halves] / steps
    variances = np.maximum(squares[:, :, halves] - steps * (means - centre) ** 2, 0) / (steps - 1)
    count = np.isfinite(means).sum((1, 2))
    within = np.nansum(variances, (1, 2)) / count
    means = means - means[:, :1, :1]
    spread = means - (np.nansum(means, (1, 2)) / count)[:, None, None]
    between = np.nansum(spread**2, (1, 2)) / (count - 1)
    return np.sqrt(1 - np.sum(1 / steps) / halves.sum() + between / within)
