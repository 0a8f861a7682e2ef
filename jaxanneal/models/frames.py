"""pandas objects, which are read by their labels. Only those labelled 0, 1, … are plain arrays."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxanneal import checks


def is_frame(given: Any) -> bool:
    """Whether `given` is a DataFrame."""
    return _is(given, "DataFrame")


def rows_by_label(name: str, given: Any) -> Any:
    """A labelled Series, or the rows of a labelled DataFrame, as a dict; anything else as it is."""
    if (_is(given, "Series") or is_frame(given)) and (labels := _labels(name, given.index)):
        return dict(zip(labels, given.to_numpy(), strict=True))
    return given


def square(name: str, frame: Any) -> tuple[list[Hashable] | None, np.ndarray]:
    """The labels of a square DataFrame, if any, and its numbers with the columns in that order."""
    rows, columns = _labels(name, frame.index), _labels(name, frame.columns)
    if frame.shape[0] == frame.shape[1] and set(frame.index) == set(frame.columns):
        return rows, checks.real_array(name, frame.reindex(columns=frame.index))
    if rows and columns:
        odd = next(u for u in (*rows, *columns) if u not in frame.index or u not in frame.columns)
        raise ValueError(f"{name} must have the same labels on both axes, but only one has {odd!r}")
    return rows or columns, checks.real_array(name, frame)


def _is(given: Any, kind: str) -> bool:
    # Whoever holds a pandas object has imported pandas, which is no dependency.
    return isinstance(given, getattr(sys.modules.get("pandas"), kind, ()))


def _labels(name: str, index: Any) -> list[Hashable] | None:
    if not index.is_unique:
        raise ValueError(f"{name} has the label {index[index.duplicated()].tolist()[0]!r} twice")
    labels = index.tolist()
    return None if labels == list(range(len(labels))) else labels
