"""A progress bar for a terminal or a notebook, which appears only once a run proves long."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.5


class ProgressBar:
    """`wanted=None` shows the bar where a person is watching; `False` never does."""

    def __init__(self, title: str, wanted: bool | None) -> None:
        self._title, self._started = title, time.monotonic()
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self._in_notebook = hasattr(shell, "kernel")
        watched = self._in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if wanted is None else wanted
        self._bar: Any = None
        self._cell: Any = None

    def update(self, fraction: float | None, status: str) -> None:
        """Show how much is done (`None` if the end is not known), and a few words."""
        if not self._wanted or time.monotonic() - self._started < _QUIET_SECONDS:
            return
        if self._bar is None:
            self._open()
        total = None if fraction is None else 1
        self._bar.update(self._bar.task_ids[0], total=total, completed=fraction, status=status)
        if self._in_notebook:
            self._cell.update(self._bar.make_tasks_table(self._bar.tasks))
        else:
            self._bar.refresh()

    def close(self) -> None:
        if self._cell is not None:
            self._cell.update({"text/plain": ""}, raw=True)
        elif self._bar is not None:
            self._bar.stop()

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task(self._title, total=None, status="")
        if self._in_notebook:
            # rich's own live display needs ipywidgets, and a display handle does not.
            from IPython.display import display

            self._cell = display(self._bar.make_tasks_table(self._bar.tasks), display_id=True)
        else:
            self._bar.start()
