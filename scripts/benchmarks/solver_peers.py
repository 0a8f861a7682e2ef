"""The solver's peers. Each gets a model and a number of CPU seconds, and gives its best energy.

The annealers take no time limit, so short runs first find how many sweeps fit. Neither those runs
nor the cost of reading the model count against them.
"""

import math
import time

import dimod
import numpy as np

TABU_SITES = 6000  # it holds the model as a dense matrix of doubles


def as_bqm(model):
    vartype = "SPIN" if model.values == (-1, 1) else "BINARY"
    quadratic = (*model.pairs.T, model.weights)
    return dimod.BQM.from_numpy_vectors(model.linear, quadratic, model.offset, vartype)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def _fill(sample, seconds):
    """The best energy of `sample(sweeps)`, with as many sweeps as take `seconds`."""
    overhead, sweeps = cpu_seconds(lambda: sample(2)), 16
    while (spent := cpu_seconds(lambda k=sweeps: sample(k)) - overhead) < max(0.2, overhead):
        sweeps *= 3
    return sample(int(sweeps * seconds / spent)).record.energy.min()


def dwave_annealing(model, seconds, reads):
    from dwave.samplers import SimulatedAnnealingSampler

    bqm, sampler = as_bqm(model), SimulatedAnnealingSampler()
    return _fill(lambda k: sampler.sample(bqm, num_reads=reads, num_sweeps=k, seed=1), seconds)


def openjij_annealing(model, seconds, reads):
    import openjij

    bqm, sampler = as_bqm(model), openjij.SASampler()
    sparse = 8 * len(model.pairs) < model.num_sites**2
    # With a seed, OpenJij makes every read the same.
    return _fill(
        lambda k: sampler.sample(bqm, num_reads=reads, num_sweeps=k, sparse=sparse), seconds
    )


def dwave_tabu(model, seconds, reads):
    from dwave.samplers import TabuSampler

    if model.num_sites > TABU_SITES:
        return np.inf
    return TabuSampler().sample(as_bqm(model), timeout=int(1000 * seconds), seed=1).first.energy


def repeats(chance):
    """How many runs that each succeed with this chance give 99% confidence."""
    return max(math.log(0.01) / math.log1p(-chance), 1) if chance else math.inf


def dwave_time_to_solution(model, energy, seconds):
    """Seconds to reach `energy` with 99% confidence, at the best of three lengths of run."""
    from dwave.samplers import SimulatedAnnealingSampler

    bqm, sampler, times = as_bqm(model), SimulatedAnnealingSampler(), []
    for sweeps in 1000, 4000, 16000:
        start = time.perf_counter()
        reads = sampler.sample(
            bqm,
            num_reads=1000,
            num_sweeps=sweeps,
            seed=1,
            interrupt_function=lambda start=start: time.perf_counter() - start > seconds / 3,
        )
        hits, count = (reads.record.energy <= energy).sum(), len(reads)
        times.append(
            1e-9 * reads.info["timing"]["sampling_ns"] / count * repeats(hits / (count + 1))
        )
    return min(times)


PEERS = {"dwave SA": dwave_annealing, "OpenJij": openjij_annealing, "dwave tabu": dwave_tabu}
