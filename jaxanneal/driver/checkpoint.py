"""The file from which a job resumes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxanneal import checks, storage
from jaxanneal.driver.devices import greatest_over_hosts


class Checkpoint:
    """Opens `path` for a job with the given settings, or refuses it and leaves it untouched.

    `settings()` names all that the numbers depend on, apart from the seed; values that are long
    should come as `storage.digest`s. With `seed=None`, a resumed job takes the stored seed. With
    `path=None`, nothing is stored, and this only settles the seed.
    """

    def __init__(
        self, path: storage.FilePath | None, settings: Callable[[], dict[str, Any]], seed: Any
    ) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be a path, got {checks.describe(path)}")
        self.path, self.settings = path, {} if path is None else settings()
        # Hosts that each draw a fresh seed must settle on one.
        self.seed = (
            int(*greatest_over_hosts(checks.seed(None))) if seed is None else checks.seed(seed)
        )
        self.stored: Any = None  # the job's snapshot, if there is one to resume from
        if path is not None:
            storage.check_writable(path)
            if Path(path).exists():
                self._resume(path, None if seed is None else self.seed)

    def _resume(self, path: storage.FilePath, seed: int | None) -> None:
        content = storage.read(path, lambda kind: dict)
        if not isinstance(content, dict) or not {"settings", "seed", "snapshot"} <= set(content):
            raise ValueError(f"{path} exists and is not a checkpoint: choose another path")
        stored = {**content["settings"], "seed": content["seed"]}
        for name, wanted in {
            **self.settings,
            "seed": stored["seed"] if seed is None else seed,
        }.items():
            if stored.get(name) != wanted:
                raise self.refusal(
                    f"it was made with other {name}"
                    if name.endswith("s")
                    else f"its {name} differs"
                )
        self.seed, self.stored = content["seed"], content["snapshot"]

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"checkpoint {self.path} belongs to another run: {reason}. "
            "Repeat that run's settings, or choose another path"
        )

    def write(self, snapshot: Any) -> None:
        if self.path is not None and jax.process_index() == 0:
            content = {"settings": self.settings, "seed": self.seed, "snapshot": snapshot}
            storage.remove_unfinished(self.path)
            storage.write(self.path, content)
