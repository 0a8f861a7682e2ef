"""Bandwidth sharing against SciPy's L-BFGS-B and solve_ivp, and CVXPY."""

import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.integrate
import scipy.optimize
import scipy.sparse
from harness import Row, seconds, warm_seconds

import jaxanneal as ja

RESIDUAL = 1e-6
CVXPY_SECONDS = 30
BATCH = 256


def rows() -> Iterator[Row]:
    yield _memory_row()  # First, since a new process inherits this one's peak memory.
    yield from _lbfgsb_rows()
    yield _cvxpy_row(100_000, 5_000)
    yield _cvxpy_row(10_000, 500)
    yield _batch_row("4 flows in a chain, gains over 6 decades", *_chain(), decades=6)
    yield _batch_row("4 flows in a chain, gains over 1 decade", *_chain(), decades=1)
    yield _batch_row("20 flows on 8 links, gains over 6 decades", *_instance(20, 8, 3), decades=6)


def _instance(flows: int, links: int, max_hops: int = 8) -> tuple[Any, np.ndarray]:
    """Routes of 1 to `max_hops` random links, and weights over two decades."""
    rng = np.random.default_rng(0)
    starts = np.append(0, np.cumsum(rng.integers(1, max_hops + 1, flows)))
    hops = rng.integers(0, links, starts[-1])
    routes = scipy.sparse.csr_array((np.ones(len(hops)), hops, starts), (flows, links))
    routes.sum_duplicates()
    routes.data[:] = 1
    return routes, 10 ** rng.uniform(-1, 1, flows)


def _chain() -> tuple[Any, np.ndarray]:
    chain = ja.network.example("chain4")
    routes = scipy.sparse.csr_array((chain.routes.share, (chain.routes.flow, chain.routes.link)))
    return routes, chain.utility.parameters["weight"]


def _residual(routes: Any, weights: np.ndarray, rates: np.ndarray) -> float:
    marginal, prices = weights / rates, routes @ (routes.T @ rates)
    return float(np.max(abs(marginal - prices) / np.maximum(marginal, prices)))


def _solve(routes: Any, weights: np.ndarray) -> np.ndarray:
    network = ja.network.Network(routes, ja.network.log_utility(weights))
    return ja.network.optimum(network, tolerance=RESIDUAL).rates


def _lbfgsb_rows() -> Iterator[Row]:
    routes, weights = _instance(100_000, 5_000)
    work = "optimum, 100,000 flows on 5,000 links"
    cold = seconds(lambda: _solve(routes, weights))
    ours = warm_seconds(lambda: _solve(routes, weights))
    reached = _residual(routes, weights, _solve(routes, weights))
    our_cell = f"{ours:.3f} s, residual {reached:.0e}"

    found: list[float] = []
    peer = seconds(lambda: found.append(_lbfgsb(routes, weights)))
    peer_cell = f"L-BFGS-B {peer:.1f} s, residual {found[0]:.0e}"
    met = reached <= RESIDUAL and peer >= 20 * ours
    yield Row(work, our_cell, peer_cell, f"{peer / ours:.0f}×", "20×", met)
    yield Row(f"{work}, first call with imports and compiling", f"{cold:.1f} s")


def _cvxpy_row(flows: int, links: int) -> Row:
    instance = _instance(flows, links)
    ours = warm_seconds(lambda: _solve(*instance))
    work, our_cell = f"optimum, {flows:,} flows on {links:,} links", f"{ours:.3f} s"
    if (answer := _in_process(_cvxpy, instance, CVXPY_SECONDS)) is None:
        stopped = f"CVXPY: no answer in {CVXPY_SECONDS} s"
        return Row(work, our_cell, stopped, f"> {CVXPY_SECONDS / ours:.0f}×")
    peer, residual = answer
    return Row(
        work, our_cell, f"CVXPY {peer:.1f} s, residual {residual:.0e}", f"{peer / ours:.0f}×"
    )


def _lbfgsb(routes: Any, weights: np.ndarray) -> float:
    """Minimise −V from equal rates; stop at the residual, or when rounding stalls the search."""
    transposed, latest = routes.T.tocsr(), [np.inf]

    def objective(rates: np.ndarray) -> tuple[float, np.ndarray]:
        loads = transposed @ rates
        marginal, prices = weights / rates, routes @ loads
        latest[0] = np.max(abs(marginal - prices) / np.maximum(marginal, prices))
        return loads @ loads / 2 - weights @ np.log(rates), prices - marginal

    def stop_when_reached(_: np.ndarray) -> None:
        if latest[0] <= RESIDUAL:
            raise StopIteration

    best_equal_rate = np.sqrt(weights.sum() / np.sum(transposed.sum(axis=1) ** 2))
    result = scipy.optimize.minimize(
        objective,
        np.full(len(weights), best_equal_rate),
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(1e-9, np.inf),
        callback=stop_when_reached,
        options={"ftol": 0, "gtol": 0, "maxiter": 1500},
    )
    return _residual(routes, weights, result.x)


def _cvxpy(routes: Any, weights: np.ndarray) -> tuple[float, float]:
    import cvxpy

    rates = cvxpy.Variable(len(weights))
    value = weights @ cvxpy.log(rates) - cvxpy.sum_squares(routes.T @ rates) / 2
    elapsed = seconds(cvxpy.Problem(cvxpy.Maximize(value)).solve)
    return elapsed, _residual(routes, weights, rates.value)


def _in_process(work: Callable, arguments: tuple, limit: float) -> Any:
    """The result of `work` in a fresh process, or None after `limit` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(int)  # Its start-up does not count.
        try:
            return pool.apply_async(work, arguments).get(limit)
        except multiprocessing.TimeoutError:
            return None


def _footprint(flows: int) -> tuple[int, int, float]:
    """The hops, this process's peak bytes, and the seconds to build and solve from cold."""
    routes, weights = _instance(flows, flows // 20)
    elapsed = seconds(lambda: _solve(routes, weights))
    unit = 1 if sys.platform == "darwin" else 1024
    return routes.nnz, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, elapsed


def _memory_row() -> Row:
    """Differences between sizes leave out the memory of the libraries and the compiler."""
    sizes = (500_000, 1_000_000, 2_000_000)
    hops, peaks, elapsed = np.array([_in_process(_footprint, (size,), 120) for size in sizes]).T
    below, above = np.diff(peaks) / np.diff(hops)
    return Row(
        "build and solve 1,000,000 flows on 50,000 links, from cold",
        f"{elapsed[1]:.1f} s, peak {peaks[1] / 1e6:.0f} MB; each further hop {above:.0f} bytes",
        f"from 500,000 flows: {below:.0f} bytes",
        f"{above / below:.2f}×",
        "linear memory",
        above <= 1.4 * below,  # Quadratic growth would give 2.
    )


def _batch_row(name: str, routes: Any, weights: np.ndarray, decades: int) -> Row:
    """The peer is LSODA with the exact Jacobian, at a tolerance that matches our error."""
    rng = np.random.default_rng(1)
    gains = 10 ** rng.uniform(-decades, 0, (BATCH, len(weights)))
    starts = rng.uniform(0.01, 1, gains.shape)
    times = np.geomspace(0.01, 10.0 ** (decades + 1), 50)
    network = ja.network.Network(routes, ja.network.log_utility(weights))
    coupling = (routes @ routes.T).toarray()

    def ours() -> np.ndarray:
        return ja.network.simulate(network, starts, times, gain=gains).rates

    def loop(tolerance: float, count: int) -> np.ndarray:
        solutions = [
            scipy.integrate.solve_ivp(
                lambda _, x, k: k * (weights / x - coupling @ x),
                (0, times[-1]),
                start,
                "LSODA",
                times,
                jac=lambda _, x, k: -k[:, None] * (np.diag(weights / x**2) + coupling),
                args=(gain,),
                rtol=tolerance,
                atol=tolerance * 1e-3,
            )
            for start, gain in zip(starts[:count], gains, strict=False)
        ]
        return np.array([solution.y.T for solution in solutions])

    exact = loop(1e-12, 16)

    def error(rates: np.ndarray) -> float:
        return float(np.max(abs(rates[: len(exact)] / exact - 1)))

    our_seconds, our_error = warm_seconds(ours), error(ours())
    # The last tolerance at which the peer is still less accurate, so the comparison favours it.
    tolerance = 1e-4
    while tolerance > 1e-11 and error(loop(tolerance / 2, len(exact))) > our_error:
        tolerance /= 2
    peer = seconds(lambda: loop(tolerance, BATCH))
    return Row(
        f"{BATCH} trajectories, {name}",
        f"{our_seconds:.3f} s, error {our_error:.0e}",
        f"solve_ivp {peer:.1f} s, error {error(loop(tolerance, len(exact))):.0e}",
        f"{peer / our_seconds:.0f}×",
        "10×",
        peer >= 10 * our_seconds,
    )
