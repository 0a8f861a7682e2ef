"""The loop that cuts a job into chunks, and between them listens, reports and saves."""

import warnings
from contextlib import closing
from time import monotonic
from typing import Any, Protocol

from jaxanneal.driver.checkpoint import Checkpoint
from jaxanneal.driver.devices import greatest_over_hosts
from jaxanneal.driver.progress import ProgressBar
from jaxanneal.driver.signals import deferred_stop

CHUNK_SECONDS = 0.3
CHECKPOINT_SECONDS = 3.0
CHECKPOINT_SHARE = 0.05  # of the run's time, at most


class Job(Protocol):
    """Work that can pause after any step. Its results must not depend on where it pauses."""

    title: str
    first_chunk: int  # steps that surely take well under a second

    def finished(self) -> bool: ...

    def advance(self, steps: int) -> int:
        """Take at least one step and at most `steps`, wait for them, and say how many."""

    def progress(self) -> tuple[float | None, str]:
        """The fraction done, if known, and a few words for the progress bar."""

    def snapshot(self) -> Any:
        """All that a resumed job needs, in a form that `storage` can write."""


def drive(
    job: Job, checkpoint: Checkpoint, progress: bool | None, time_limit: float | None = None
) -> str:
    """Run `job`, and say why it stopped: `"finished"`, `"interrupted"` or `"time_limit"`."""
    saving = checkpoint.path is not None
    with deferred_stop(saving) as signals, closing(ProgressBar(job.title, progress)) as bar:
        started, steps, reason = monotonic(), job.first_chunk, "finished"
        save_at, unsaved = started + CHECKPOINT_SECONDS, False
        while not job.finished():
            before = monotonic()
            taken, unsaved = job.advance(steps), saving
            now = monotonic()
            left = CHUNK_SECONDS if time_limit is None else started + time_limit - now
            # Hosts must pause at the same steps, so the slowest clock and any signal count for all.
            seconds, overdue, save_now, stop = greatest_over_hosts(
                now - before, -left, now >= save_at, bool(signals)
            )
            if stop or overdue >= 0:
                reason = "finished" if job.finished() else "interrupted" if stop else "time_limit"
                break
            bar.update(*job.progress())
            if saving and save_now:
                _save(job, checkpoint)
                cost, unsaved = monotonic() - now, False
                save_at = monotonic() + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            affordable = taken * min(CHUNK_SECONDS, -overdue) / max(seconds, 1e-6)
            steps = max(min(int(affordable), 32 * taken), 1)
        if unsaved:
            _save(job, checkpoint)
    return reason


def _save(job: Job, checkpoint: Checkpoint) -> None:
    try:
        checkpoint.write(job.snapshot())
    except OSError as error:
        # The run itself is sound, and stopping would lose it for certain.
        warnings.warn(
            f"could not write the checkpoint {checkpoint.path} ({error.strerror}); "
            "the run goes on, and the previous checkpoint is intact",
            stacklevel=2,
        )
