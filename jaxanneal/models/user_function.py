"""A user's function inside a model: traced once, and stored as a name and a fingerprint."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from jaxanneal._core import checks, fingerprints, functions, storage, widening
from jaxanneal._core.functions import Traced
from jaxanneal._core.pytrees import PyTree
from jaxanneal._core.weights import Weighted

OVERFLOW_ADVICE = "an integer that passes 64 bits makes it NaN, so compute such numbers as floats"


@dataclass(frozen=True, eq=False)
class UserFunction(Weighted):
    """One that was loaded from a file says which function it was, but cannot run."""

    kind = "function"
    _WEIGHTS = ("fingerprint", "_plain", "_exact")
    _plain: ClassVar[Traced | None] = None  # as JAX traces it, for a user's own `jit`
    _exact: ClassVar[Traced | None] = None  # as jobs run it

    name: str
    fingerprint: np.ndarray  # of the program and its numbers, the same in every process

    @staticmethod
    def of(
        role: str, function: Callable[..., PyTree], *examples: PyTree
    ) -> tuple["UserFunction", PyTree]:
        """`function` as JAX traces it now, and the shapes of its result; `role` is for errors."""
        plain, result = functions.trace(role, checks.function(role, function), *examples)
        return UserFunction._holding(function, plain, plain, [plain, None]), result

    @staticmethod
    def widened(
        role: str, function: Callable[..., PyTree], examples: PyTree, bounds: widening.Bounds
    ) -> tuple["UserFunction", PyTree]:
        """The same, with the values that NumPy would give in 64 bits wherever those can be had."""
        exact, result = widening.trace(
            role, checks.function(role, function), *examples, bounds=bounds
        )
        if not functions.can_use_64_bits() or any(map(checks.is_traced, exact.constants)):
            return UserFunction._holding(function, exact, exact, [exact, None]), result
        # This may fail: a number such as 2**40 has no 32-bit form.
        plain = functions.trace_or_none(function, jax.tree.map(_canonical, examples))
        with jax.enable_x64():
            wide = functions.trace_or_none(function, examples)
        wide = None if wide and functions.draws_random_numbers(wide.program.jaxpr) else wide
        known_by = [plain, wide] if plain else [exact]
        return UserFunction._holding(function, plain, exact, known_by), result

    @staticmethod
    def _holding(
        function: Callable[..., PyTree], plain: Traced | None, exact: Traced, known_by: list
    ) -> "UserFunction":
        """Checkpoints hold the digest of `known_by`, so it must not follow how `exact` is made."""
        programs = [traced.program.digest for traced in known_by if traced]
        digest = storage.digest([programs, fingerprints.numbers_in(known_by)])
        made = UserFunction(name_of(function), np.frombuffer(bytes.fromhex(digest), np.uint8))
        vars(made).update(_plain=plain, _exact=exact)
        return made

    def __reduce__(self) -> tuple[type, tuple]:
        # JAX cannot pickle a traced program, so a pickle keeps what a file keeps.
        return UserFunction, (self.name, self.fingerprint)

    def __deepcopy__(self, memo: dict) -> "UserFunction":
        return self

    @property
    def is_usable(self) -> bool:
        return self._exact is not None

    @property
    def exact(self) -> Traced:
        if self._exact is None:
            raise ValueError(
                f"this model was loaded from a file or a pickle, which cannot hold its function "
                f"{self.name!r}: build the model again to use it"
            )
        return self._exact

    @property
    def runnable(self) -> Traced:
        """The best form that can run here. It may need `jax.enable_x64`."""
        if functions.can_use_64_bits() or not self.exact.program.is_wide:
            return self.exact.with_fresh_constants()
        if self._plain is None:
            raise TypeError(
                f"the function {self.name!r} needs 64 bits, which your own jit does not have: "
                "call it outside jit, or turn on jax_enable_x64"
            )
        return self._plain

    @property
    def is_traced(self) -> bool:
        """Whether it closes over values of an enclosing `jit` or `vmap`."""
        return any(map(checks.is_traced, self.exact.constants))

    def __call__(self, *args: PyTree) -> PyTree:
        """The function in JAX's present mode."""
        in_mode = self.runnable if jax.enable_x64.value or not self._plain else self._plain
        with jax.enable_x64(functions.needs_64_bits(in_mode)):
            return in_mode.converting(*args)

    def evaluate(self, *batches: PyTree) -> PyTree:
        """Its values on batches of arguments: in float64, unless something is traced."""
        if self.is_traced or any(map(checks.is_traced, jax.tree.leaves(batches))):
            return jax.vmap(self)(*batches).astype(float)
        return self.exact.on_batches(*batches)


def name_of(function: Callable[..., PyTree]) -> str:
    """What tables and plots call a function."""
    return str(getattr(function, "__name__", "f")).replace("<lambda>", "f")


def _canonical(like: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(like.shape, jax.dtypes.canonicalize_dtype(like.dtype))


def traced_energy(
    role: str, function: Callable[..., PyTree], probes: tuple, bounds: widening.Bounds
) -> UserFunction:
    """A function that gives one real number from arguments like those in the batches `probes`."""
    examples = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), probes)
    made, result = UserFunction.widened(role, function, examples, bounds)
    if getattr(result, "shape", None) != () or result.dtype.kind == "c":
        found = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", result)
        raise TypeError(f"{role} must return one real number, got {found}")
    return made
