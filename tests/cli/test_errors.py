import json

import pytest

import jaxanneal as ja
from jaxanneal import cli


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["solve", "ring:4", "--time-limit", -1], "time_limit"),
        (["solve", "ring:4", "--no-such-option"], "--no-such-option"),
        (["solve"], "Missing argument"),
        (["sweep", "ring:4", "--steps", "many"], "--steps"),
        (["constants", 'no "such" file'], 'no "such" file'),
        (["network", "example1", "--until", 0], "--until"),
    ],
)
def test_an_error_is_json_when_json_is_asked_for(command, words, cause):
    status, out, _ = command(*words, "--json")
    assert status == 2
    assert cause in json.loads(out)["error"]
    assert command(*words)[:2] == (2, "")


def test_an_unforeseen_error_is_json_too(monkeypatch, capsys, command):
    def run_out(*args, **options):
        raise MemoryError("no room")

    monkeypatch.setattr(ja, "solve", run_out)
    with pytest.raises(MemoryError):
        cli.main(["solve", "ring:4", "--json"])
    assert json.loads(capsys.readouterr().out) == {"error": "MemoryError: no room"}
