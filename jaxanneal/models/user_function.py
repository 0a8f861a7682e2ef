"""A user's function inside a model: traced once, and stored as a name and a fingerprint."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal import checks, functions, storage
from jaxanneal.models.base import CachedLeaves


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class UserFunction(CachedLeaves):
    """One that was loaded from a file says which function it was, but cannot run."""

    kind = "function"
    _LEAVES = ("fingerprint", "_plain", "_precise")
    _STATIC = ("name",)
    _plain: ClassVar[Any] = None
    _precise: ClassVar[Any] = None  # the same in 64 bits, if it has such a form

    name: str
    fingerprint: np.ndarray  # of the program and its numbers, the same in every process

    @staticmethod
    def of(role: str, function: Callable[..., Any], *examples: Any) -> tuple["UserFunction", Any]:
        """`function` as it behaves now, and the shapes of its result; `role` is for errors."""
        if not callable(function):
            raise TypeError(f"{role} must be a function, got {checks.describe(function)}")
        plain, result = functions.trace(role, function, *examples)
        name = str(getattr(function, "__name__", "f")).replace("<lambda>", "f")
        return UserFunction._holding(name, plain, None), result

    @staticmethod
    def _holding(name: str, plain: functions.Traced, precise: Any) -> "UserFunction":
        numbers = [
            jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x
            for x in jax.tree.leaves((plain, precise))
            if not checks.is_traced(x)
        ]
        programs = [traced.program.digest for traced in (plain, precise) if traced]
        digest = np.frombuffer(bytes.fromhex(storage.digest([programs, numbers])), np.uint8)
        made = UserFunction(name, digest)
        vars(made).update(_plain=plain, _precise=precise)
        return made

    def refined(
        self, function: Callable[..., Any], *probes: Any, by_entry: bool = False
    ) -> "UserFunction":
        """With a 64-bit form too, if that agrees with this one on the batches `probes`.

        It may not: a loop can insist on float32, and `jax.random` draws other numbers in 64 bits.
        """
        if self.is_traced:
            return self
        with jax.enable_x64(True):
            examples = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), probes)
            try:
                precise = functions.trace(self.name, function, *examples)[0]
            except (TypeError, ValueError):
                return self
        made = UserFunction._holding(self.name, self.plain, precise)
        rough, fine = self.evaluate(*probes), made.evaluate(*probes)
        with np.errstate(all="ignore"):
            allowed = 0.01 * (np.abs(fine) + 1e-30 if by_entry else np.abs(fine).max())
            return self if (np.abs(rough - fine) > allowed).any() else made

    def __reduce__(self) -> tuple[Any, ...]:
        # JAX cannot pickle a traced program, so a pickle keeps what a file keeps.
        return UserFunction, (self.name, self.fingerprint)

    def __deepcopy__(self, memo: Any) -> "UserFunction":
        return self

    @property
    def is_usable(self) -> bool:
        return self._plain is not None

    @property
    def plain(self) -> functions.Traced:
        """The function as chains run it."""
        if not self.is_usable:
            raise ValueError(
                f"this model was loaded from a file or a pickle, which cannot hold its function "
                f"{self.name!r}: build the model again to use it"
            )
        return self._plain

    @property
    def largest_array(self) -> int:
        """The size of the largest array that it takes, or makes at its top level."""
        jaxpr = self.plain.program.jaxpr.jaxpr
        arguments = jaxpr.invars[len(self.plain.constants) :] + [
            v for equation in jaxpr.eqns for v in equation.outvars
        ]
        return max(int(np.prod(v.aval.shape)) for v in arguments)

    @property
    def is_traced(self) -> bool:
        """Whether it closes over values of an enclosing `jit` or `vmap`."""
        return any(map(checks.is_traced, self.plain.constants))

    def __call__(self, *args: Any) -> Any:
        """The function, in 64 bits where JAX has those turned on."""
        return _call(self._best() if jax.enable_x64.value else self.plain, *args)

    def evaluate(self, *batches: Any) -> np.ndarray:
        """Its values on batches of concrete arguments, as precisely as it can give them."""
        count = len(jax.tree.leaves(batches)[0])
        size = sum(np.size(leaf) for leaf in jax.tree.leaves(batches)) // max(count, 1)
        # Batches of one width give a state the same bits in any company, and compile once.
        width = int(np.clip(2**14 // max(size, 1), 1, 512))
        results = []
        with (
            jax.ensure_compile_time_eval(),
            jax.enable_x64(bool(self._precise or jax.enable_x64.value)),
        ):
            traced = jax.device_put(self._best())
            for first in range(0, max(count, 1), width):
                chosen = np.minimum(np.arange(first, first + width), count - 1)[: count * width]
                part = jax.tree.map(lambda x, chosen=chosen: np.asarray(x)[chosen], batches)
                results.append(_call_on_batch(traced, *part))
            return np.concatenate(jax.device_get(results), dtype=np.float64)[:count]

    def _best(self) -> functions.Traced:
        if self._precise is None:
            return self.plain
        # Fresh arrays, since JAX may hold these ones rounded to 32 bits.
        pairs = zip(self._precise.constants, self._precise.program.jaxpr.in_avals, strict=False)
        constants = [
            x if x.dtype == like.dtype and isinstance(x, jax.Array) else x.astype(like.dtype)
            for x, like in pairs
        ]
        return functions.Traced(constants, self._precise.program)


def _call(traced: functions.Traced, *args: Any) -> Any:
    wanted = traced.program.jaxpr.jaxpr.invars[len(traced.constants) :]
    leaves = zip(jax.tree.leaves(args), wanted, strict=True)
    return traced(
        [
            x if getattr(x, "dtype", None) == v.aval.dtype else jnp.asarray(x, v.aval.dtype)
            for x, v in leaves
        ]
    )


@jax.jit
def _call_on_batch(traced: functions.Traced, *batches: Any) -> Any:
    return jax.vmap(lambda *args: _call(traced, *args))(*batches)


def traced_energy(role: str, function: Callable[..., Any], *probes: Any) -> UserFunction:
    """A function that gives one real number, tried on the batches `probes`."""
    examples = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), probes)
    made, result = UserFunction.of(role, function, *examples)
    if getattr(result, "shape", None) != () or result.dtype.kind == "c":
        found = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", result)
        raise TypeError(f"{role} must return one real number, got {found}")
    return (
        made
        if any(map(checks.is_traced, jax.tree.leaves(probes)))
        else made.refined(function, *probes)
    )


def batch_energy(function: UserFunction, states: Any, batch: tuple[int, ...]) -> Any:
    """The energies of checked `states`, whose leading axes are `batch`."""
    count = int(np.prod(batch))
    flat = jax.tree.map(lambda x: x.reshape(count, *x.shape[len(batch) :]), states)
    if function.is_traced or any(map(checks.is_traced, jax.tree.leaves(states))):
        return jax.vmap(function)(flat).astype(float).reshape(batch)
    return function.evaluate(flat).reshape(batch)[()]
