"""Values given per flow or per link, and errors that name the one at fault."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import checks, functions, text
from jaxanneal._core.pytrees import Array, PyTree
from jaxanneal.models.inputs import frames

Values = ArrayLike | Mapping[Any, ArrayLike]  # one for all, one for each in order, or by name
Labels = Iterable[Hashable]

MOST_ROWS = 20  # that a result prints
RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a number": lambda values: ~np.isnan(values),
    "finite and positive": lambda values: np.isfinite(values) & (values > 0),
    "finite and not negative": lambda values: np.isfinite(values) & (values >= 0),
    "finite and at least 1": lambda values: np.isfinite(values) & (values >= 1),
}


def has_tracers(*values: PyTree) -> bool:
    return any(map(checks.is_traced, jax.tree.leaves(values)))


def when_known(check: Callable[[np.ndarray], None], values: PyTree) -> None:
    """Run `check` on `values`: now, on the whole batch of a caller's `vmap`, or within a `jit`."""
    if not has_tracers(values):
        return check(np.asarray(values))

    @jax.custom_batching.custom_vmap
    def later(values: jax.Array) -> None:
        jax.debug.callback(lambda values: check(np.asarray(values)), values)

    @later.def_vmap
    def _(size: int, is_batched: list[bool], values: jax.Array) -> tuple[None, None]:
        when_known(check, values)
        return None, None

    later(jax.lax.stop_gradient(values))


@dataclass(frozen=True)
class Names:
    """The flows, or the links, of a network."""

    noun: str
    labels: Sequence[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: int) -> str:
        return f"{self.noun} {self.labels[position]!r}"

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels)}

    def position(self, label: Hashable, what: str) -> int:
        if not isinstance(label, Hashable) or label not in self.positions:
            raise ValueError(f"{what} names {self.noun} {label!r}, which is unknown")
        return self.positions[label]

    def listed(self, labels: Hashable | Labels) -> tuple:
        """One name, or several."""
        # A tuple such as (source, target) may itself be a name.
        is_one = isinstance(labels, str) or (isinstance(labels, tuple) and labels in self.positions)
        return tuple(labels) if np.iterable(labels) and not is_one else (labels,)

    def refuse(self, bad: Array, problem: str) -> None:
        """Raise for the first one that is `bad`, in any member of a batch."""

        def check(bad: np.ndarray) -> None:
            if bad.any():
                raise ValueError(problem.format(self[np.argwhere(bad)[0, -1]]))

        when_known(check, bad)

    def spread(self, given: Values, what: str, rule: str, *, batched: bool = False) -> Array:
        """One float64 each, from one number, a sequence or a dict; `rule` is a key of `RULES`."""
        given, count = self._in_order(given, what), len(self)
        with jax.enable_x64(functions.can_use_64_bits()):
            values = _array(given, what)
            values = values + np.zeros(count) if values.ndim == 0 else values
        if values.shape[-1] != count or (values.ndim > 1 and not batched):
            raise ValueError(
                f"{what} must be one number, or one for each of the {count} {self.noun}s; "
                f"got shape {values.shape}"
            )

        def check(values: np.ndarray) -> None:
            if (bad := ~RULES[rule](values)).any():
                first = tuple(np.argwhere(bad)[0].tolist())
                member = f" in batch member {list(first[:-1])}" if first[:-1] else ""
                raise ValueError(
                    f"{what} of {self[first[-1]]} must be {rule}, got {values[first]:g}{member}"
                )

        when_known(check, values)
        return values

    def table(self, columns: Mapping[str, np.ndarray | Sequence], most: int = MOST_ROWS) -> str:
        """A row for each of the first few."""
        shown = (column[:most] for column in columns.values())
        cells = ([x if isinstance(x, str) else f"{x:.7g}" for x in column] for column in shown)
        rows = zip(self.labels[:most], *cells, strict=True)
        more = f"\nand {len(self) - most:,} more" * (len(self) > most)
        return text.table([self.noun, *columns], rows) + more

    def _in_order(self, given: Any, what: str) -> Any:
        if frames.is_frame(given):  # a batch, with a column for each
            columns = frames.rows_by_label(what, given.T, self.labels)
            has_names = isinstance(columns, dict)
            return np.transpose(self._in_order(columns, what)) if has_names else given
        given = frames.rows_by_label(what, given, self.labels)
        if not isinstance(given, Mapping):
            return frames.check_unlabelled(what, given)
        for label in given:
            self.position(label, what)
        for label in self.labels:
            if label not in given:
                raise ValueError(f"{what} of {self.noun} {label!r} is missing")
        return [given[label] for label in self.labels]


def _array(given: Values, what: str) -> Array:
    try:
        if not checks.is_traced(given):
            return checks.real_array(what, given)
    except jax.errors.TracerArrayConversionError:
        pass  # A list that holds a tracer.
    return jax.numpy.asarray(given, float)


def distinct(noun: str, labels: Labels | None) -> Names:
    """Names from a user's sequence."""
    if isinstance(labels, str) or not np.iterable(labels):
        raise TypeError(f"{noun}s must be a list of names, got {checks.describe(labels)}")
    if isinstance(labels, range):
        return Names(noun, labels)
    checks.unmasked(f"{noun}s", labels)
    names = Names(noun, tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels))
    if len(names.positions) < len(names):
        twice = next(i for i, label in enumerate(names.labels) if names.positions[label] != i)
        raise ValueError(f"{names[twice]} is listed twice")
    return names
