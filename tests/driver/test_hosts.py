"""Two hosts decide together, whatever each can see. One pair of processes plays every scene."""

import json
import signal

import pytest

import jaxanneal as ja
from jaxanneal._core import storage
from tests.driver.test_devices import JOIN, endings, free_address, launch

pytestmark = pytest.mark.slow

SCENES = """
import signal, time, warnings
from pathlib import Path
from unittest.mock import patch
from jaxanneal.driver import hosts, memory
from jaxanneal.driver.runner import Runner
from jaxanneal.runs.ladder import read_ladder
from jaxanneal.runs.power_sums import PowerSums
from jaxanneal.runs.reads import anneal_reads

signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("ignore")
folder = Path(os.environ["CHECKPOINT"])
hosts._BYTES_AT_ONCE = 2**12  # so that a checkpoint travels in several pieces

def sweep(num_steps=50, coupling=1, **options):
    options = dict(num_chains=1100, num_steps=num_steps, seed=1) | options
    return ja.gamma_sweep(ja.lattice(5, coupling), [0.1, 0.2], **options)

def scene(play):
    try:
        outcome = play()
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    print("SCENE", json.dumps([play.__name__, outcome]), flush=True)

def extended(path):
    sweep(20, checkpoint=path)
    return storage.digest(sweep(checkpoint=path))

def signalled(number, on_host):
    def advance(job, steps, original=Runner.advance):
        if host == on_host and not job.waves:
            signal.raise_signal(number)
        return original(job, 16)
    with patch.object(Runner, "advance", advance):
        return sweep(10**11)

@scene
def slow_disk():
    with patch.object(os, "fsync", lambda descriptor: time.sleep(0.5)):
        return extended(folder / "slow.npz")

@scene
def no_shared_disk():
    return extended(folder / ["own.npz", "missing/own.npz"][host])

@scene
def stale_copy():
    return storage.digest(sweep(checkpoint=folder / ["fresh.npz", "slow.npz"][host]))

@scene
def stored_seed():
    return sweep(checkpoint=folder / ["slow.npz", "none.npz"][host], seed=None).seed

@scene
def foreign_file():
    sweep(checkpoint=folder / ["notes.txt", "none.npz"][host])

@scene
def other_model():
    sweep(coupling=1 + host)

@scene
def other_seed():
    sweep(seed=[1, None][host])

@scene
def other_length():
    sweep(50 + host)

@scene
def bad_argument():
    sweep(50 - 50 * host)

@scene
def little_memory():
    sweep(memory_limit=[None, 1][host])

@scene
def failure_in_a_chunk():
    with patch.object(PowerSums, "absorb", [PowerSums.absorb, lambda *args: 1 / 0][host]):
        sweep()

@scene
def ctrl_c():
    result = signalled(signal.SIGINT, on_host=1)
    return result.interrupted, int(result.n[-1])

@scene
def reads():
    ladder = read_ladder("geometric", (0.1, 0.2), None, 3, 1)
    found = anneal_reads(ja.lattice(5), ladder, 200, seed=host, enough=lambda: host == 1)
    return found.states.tolist()

@scene
def fast_clock():
    # Only host 1 is past the deadline, and yet both must stop asking at the same state.
    asked = []
    with patch("jaxanneal.solver.budget.monotonic", lambda: 1e3 * host * bool(asked)):
        ja.solve(ja.lattice(5), time_limit=100, feasible=lambda state: asked.append(0) or False)
    return len(asked)

@scene
def still_in_step():
    return storage.digest(sweep())

signalled(signal.SIGTERM, on_host=1)
"""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Each scene's outcome on the two hosts, and how the processes ended."""
    folder, address = tmp_path_factory.mktemp("hosts"), free_address()
    (folder / "notes.txt").write_text("my notes")
    ended = endings([launch(folder, "", 1, "-c", JOIN + SCENES, address, host) for host in "01"])
    outcomes = {"status": [status for status, _, _ in ended]}
    for _, printed, errors in ended:
        assert "still_in_step" in printed, errors[-3000:]
        for line in printed.split("SCENE")[1:]:
            name, outcome = json.loads(line.splitlines()[0])
            outcomes.setdefault(name, []).append(outcome)
    return outcomes


def test_hosts_give_the_numbers_of_one_whatever_each_sees_on_disk(played):
    alone = ja.gamma_sweep(ja.lattice(5, 1), [0.1, 0.2], num_chains=1100, num_steps=50, seed=1)
    for scene in ("slow_disk", "no_shared_disk", "stale_copy", "still_in_step"):
        assert played[scene] == [storage.digest(alone)] * 2, scene
    assert played["stored_seed"] == [1, 1]


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ("foreign_file", "notes.txt is damaged or was not saved by jaxanneal"),
        ("other_model", "the hosts differ in model"),
        ("other_seed", "the hosts differ in seed"),
        ("other_length", "the hosts differ in num_steps"),
        ("bad_argument", "num_steps must"),
        ("little_memory", "this job needs"),
    ],
)
def test_a_refusal_on_one_host_reaches_both(played, scene, cause):
    assert [(text.split(":")[0], cause in text) for text in played[scene]] == [
        ("ValueError", True)
    ] * 2


def test_a_failure_during_the_run_reaches_both(played):
    assert played["failure_in_a_chunk"] == [
        "RuntimeError: division by zero (on host 1)",
        "ZeroDivisionError: division by zero",
    ]


def test_ctrl_c_on_one_host_stops_both_at_one_step(played):
    assert played["ctrl_c"] == [[True, 16]] * 2


def test_a_search_goes_by_the_clock_that_is_furthest_on(played):
    assert played["fast_clock"] == [1, 1]


def test_reads_stop_together_and_share_a_seed(played):
    first, second = played["reads"]
    assert first == second
    assert len(first) == 1


def test_sigterm_to_one_host_ends_both_without_a_checkpoint(played):
    assert played["status"] == [-signal.SIGTERM] * 2
