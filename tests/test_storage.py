import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal import loading, storage
from tests.stored.make import JOBS
from tests.support import ROOT

VERSIONS = [ROOT / "tests" / "stored" / f"v{n}" for n in range(1, storage.FORMAT_VERSION + 1)]


def raw(path):
    """A file's content with each object as (kind, fields), and the kinds in it."""
    kinds = set()
    return storage.read(
        path, lambda kind: kinds.add(kind) or (lambda **fields: (kind, fields))
    ), kinds


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_results_of_every_released_version_open_whole(folder, tmp_path):
    results = ja.load(folder / "results.npz")
    for result in results:
        assert str(result)
    storage.write(tmp_path / "again.npz", results)
    (stored, kinds), (again, _) = raw(folder / "results.npz"), raw(tmp_path / "again.npz")
    assert storage.digest(again) == storage.digest(stored)
    assert folder != VERSIONS[-1] or kinds == set(loading._CLASSES)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", JOBS)
def test_checkpoints_of_every_released_version_resume(folder, name, tmp_path):
    path = shutil.copy(folder / f"{name}-checkpoint.npz", tmp_path / "run.npz")
    before = path.read_bytes()
    resumed, unbroken = JOBS[name](checkpoint=path), JOBS[name]()
    assert path.read_bytes() != before  # there was work left
    field = {"sweep": "paths", "sample": "chain_means", "algorithm1": "state", "solve": "energy"}
    np.testing.assert_array_equal(getattr(resumed, field[name]), getattr(unbroken, field[name]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "result.npz"
    model = ja.ising({"$x": 1}, {(7, ("x", 0)): 0.1, (7, frozenset({1, "b"})): 2, (b"\0", None): 1})
    result = ja.gamma_sweep(model, [0.1], num_chains=40, num_steps=5, seed=2**64 - 1, n0=2)
    result.save(path)
    return result, path


def test_a_result_holds_what_is_needed_to_repeat_it(saved):
    result, loaded = saved[0], ja.load(saved[1])
    assert loaded.model.labels == result.model.labels
    settings = {name: getattr(loaded, name) for name in ("num_chains", "num_steps", "seed", "n0")}
    again = ja.gamma_sweep(loaded.model, loaded.gammas, observable=loaded.observable, **settings)
    assert storage.digest(again) == storage.digest(result)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_still_right(saved, place, mask):
    result, path = saved
    content = bytearray(path.read_bytes())
    place = int(place * len(content))
    content[place:] = b"" if mask == 0 else bytes([content[place] ^ mask]) + content[place + 1 :]
    path.with_name("damaged.npz").write_bytes(content)
    try:
        outcome = storage.digest(ja.load(path.with_name("damaged.npz")))
    except ValueError as error:
        outcome = str(error)
    assert outcome == storage.digest(result) or "damaged.npz is damaged" in outcome


def write_document(path, version, value, **arrays):
    document = json.dumps({"format": "jaxanneal", "version": version, "value": value})
    np.savez(path, document=np.frombuffer(document.encode(), np.uint8), **arrays)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    write_document(tmp_path / "new.npz", storage.FORMAT_VERSION + 1, {"unheard of": 1})
    with pytest.raises(ValueError, match="upgrade jaxanneal"):
        ja.load(tmp_path / "new.npz")


def test_loading_runs_no_code(tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    write_document(tmp_path / "a.npz", 1, {"array": "a"}, a=np.array([Payload()]))
    write_document(tmp_path / "b.npz", 1, {"object": ["os:mkdir", {"path": str(marker)}]})
    (tmp_path / "c.npz").write_bytes(pickle.dumps(Payload()))
    for name in "abc":
        with pytest.raises(ValueError, match="not saved by jaxanneal"):
            ja.load(tmp_path / f"{name}.npz")
    assert not marker.exists()


def test_a_checkpoint_is_not_taken_for_a_result():
    with pytest.raises(ValueError, match="is a checkpoint, not a result"):
        ja.load(VERSIONS[0] / "sweep-checkpoint.npz")


def test_a_failed_save_names_the_path_given(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "model.npz"):
        with pytest.raises(ValueError, match=f"cannot write .*{path.name}: "):
            ja.lattice(3).save(path)
