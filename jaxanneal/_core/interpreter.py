"""Evaluates a jaxpr in the types that its values need, and not those that it declares.

Each operation runs in 64 bits, unless the bounds on its numbers prove 32 to be exact. An integer
that might pass even 64 bits has a float64 shadow, and the result is NaN if one of them has wrapped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Literal, Var

from jaxanneal._core.callbacks import wide_callback
from jaxanneal._core.functions import Equation, inner_jaxprs
from jaxanneal._core.pytrees import Array
from jaxanneal._core.ranges import CHOICES, MOVES, Range, result_range

# Integer operations that are right modulo 2^64 whatever has wrapped before them.
_MODULAR = {
    *("add", "add_any", "sub", "mul", "neg", "square", "integer_pow", "dot_general", "cumsum"),
    *("cumprod", "reduce_sum", "reduce_prod", "scatter-add", "scatter-mul"),
    *("conv_general_dilated", "reduce_window_sum", "convert_element_type"),
}
_NEED_THEIR_WIDTH = {
    *("bitcast_convert_type", "clz", "nextafter", "population_count", "random_seed"),
    *("reduce_precision", "shift_right_logical", "debug_callback", "debug_print", "io_callback"),
}
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_SCATTERS: dict[str, Callable[..., jax.Array]] = {
    "scatter": lax.scatter,
    "scatter-add": lax.scatter_add,
    "scatter-mul": lax.scatter_mul,
    "scatter-min": lax.scatter_min,
    "scatter-max": lax.scatter_max,
}
_WIDEST = {"i": np.dtype(np.int64), "f": np.dtype(np.float64), "c": np.dtype(np.complex128)}


@dataclass
class Value:
    array: Array  # a NumPy array if it is a constant, so that it changes type on the host
    range: Range
    shadow: jax.Array | None = None
    casts: dict[np.dtype, Array] = field(default_factory=dict)

    @staticmethod
    def constant(array: Array) -> "Value":
        if kind_of(getattr(array, "dtype", np.dtype(float))) == "key":
            return Value(array, Range(spread=0.0))
        return Value(np.array(array), Range.of_constant(np.asarray(array)))

    @staticmethod
    def unknown(array: Array) -> "Value":
        return Value(array, Range.of_type(array.dtype))

    def cast(self, dtype: np.dtype) -> Array:
        if dtype not in self.casts:
            self.casts[dtype] = (
                self.array if self.array.dtype == dtype else self.array.astype(dtype)
            )
        return self.casts[dtype]

    def estimate(self) -> Array:
        return self.cast(_WIDEST["f"]) if self.shadow is None else self.shadow


class Interpreter:
    def __init__(self) -> None:
        self.wrapped: jax.Array | None = None  # whether an integer has; None while none could have

    def evaluate(self, closed: ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = map(Value.constant, getattr(closed, "consts", ()))
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variable: Var | Literal) -> Value:
            if isinstance(variable, Literal):
                return Value.constant(np.asarray(variable.val, variable.aval.dtype))  # type: ignore[attr-defined]
            return known[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def finish(self, result: Value, kind: str) -> jax.Array:
        self._settle(result)
        if self.wrapped is not None:
            return jnp.where(self.wrapped, np.nan, result.cast(_WIDEST["f"]))
        dtype = _narrowest("i" if kind == "i" else "f", [result.range])
        return jnp.asarray(result.cast(dtype if dtype.itemsize == 4 else _WIDEST["f"]))

    def _note(self, wrapped: jax.Array) -> None:
        self.wrapped = wrapped.any() if self.wrapped is None else self.wrapped | wrapped.any()

    def _settle(self, value: Value) -> Value:
        """`value` for an operation that needs the integer itself."""
        if value.shadow is None:
            return value
        self._note(~(jnp.abs(value.shadow - value.cast(_WIDEST["f"])) < 2.0**62))
        return Value.unknown(value.array)

    def _apply(self, equation: Equation, operands: list[Value]) -> list[Value]:
        name, params = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.evaluate(params.get("jaxpr", params.get("call_jaxpr")), operands)
        kinds = [kind_of(var.aval.dtype) for var in equation.outvars]
        is_modular = kinds[:1] == ["i"] and name in _MODULAR | MOVES | CHOICES
        if not is_modular:
            operands = list(map(self._settle, operands))
        if name in ("scan", "while", "cond", "pure_callback"):
            return list(map(Value.unknown, getattr(self, f"_{name}")(equation, operands)))
        if name in _NEED_THEIR_WIDTH or (name not in _SCATTERS and any(inner_jaxprs(params))):
            return self._as_declared(equation, operands)

        found = None
        if kinds and set(kinds) <= {"i", "f"}:
            found = result_range(equation, [operand.range for operand in operands])
        if found is not None and kinds[0] == "f" and name not in MOVES | CHOICES:
            found = found.rounded()
        # Operands and results of one kind share a type, as most operations require.
        ranges = {k: [found or Range()] for k in kinds if found or is_modular or k != "i"}
        for var, operand in zip(equation.invars, operands, strict=True):
            ranges.setdefault(kind_of(var.aval.dtype), []).append(operand.range)
        types = {kind: _narrowest(kind, ranges[kind]) for kind in ranges if kind in _WIDEST}
        if "c" in types:
            types["f"] = _WIDEST["f"]
        arrays = [
            operand.cast(types.get(kind_of(var.aval.dtype), var.aval.dtype))
            for var, operand in zip(equation.invars, operands, strict=True)
        ]
        try:
            results = _bind(equation, arrays, types)
        except TypeError:  # JAX has hundreds of operations, and a few take only one type
            return self._as_declared(equation, operands)
        if (found and found.size < 2**63) or kinds[:1] != ["i"]:
            return [Value(x, found) if found else Value.unknown(x) for x in results]
        if name in ("abs", "shift_left"):
            factor = jnp.exp2(operands[-1].estimate()) if name == "shift_left" else 1
            self._note(jnp.abs(operands[0].estimate() * factor) >= 2.0**63)
        if not is_modular or (name not in _MODULAR and all(x.shadow is None for x in operands)):
            return list(map(Value.unknown, results))
        estimates = [
            operand.estimate() if _is_data(name, place) else array
            for place, (operand, array) in enumerate(zip(operands, arrays, strict=True))
        ]
        shadows = _bind(equation, estimates, {"i": _WIDEST["f"]})
        extent = found or Range(whole=True)
        return [Value(x, extent, shadow) for x, shadow in zip(results, shadows, strict=True)]

    def _as_declared(self, equation: Equation, operands: list[Value]) -> list[Value]:
        types = [var.aval.dtype for var in equation.invars]
        for operand, dtype in zip(operands, types, strict=True):
            if kind_of(dtype) == "i" and operand.range.size > Range.of_type(dtype).size:
                self._note(jnp.asarray(operand.cast(dtype).astype(np.int64) != operand.array))
        results = _bind(equation, list(map(Value.cast, operands, types)), {})
        if equation.primitive.name == "shift_right_logical" and operands[0].range.low >= 0:
            return [Value(results[0], replace(operands[0].range, low=0))]
        return list(map(Value.unknown, results))

    def _body(
        self, closed: ClosedJaxpr, fixed: Sequence[Value]
    ) -> Callable[..., tuple[list, jax.Array]]:
        """`closed` as a function of further values, with wide results and whether any wrapped."""

        def run(*arguments: Value) -> tuple[list, jax.Array]:
            inner = Interpreter()
            # Without the casts made so far, and keeping those made inside to themselves.
            values = [Value(x.array, x.range) for x in (*fixed, *arguments)]
            results = _widened([inner._settle(x) for x in inner.evaluate(closed, values)], closed)
            return results, jnp.asarray(False if inner.wrapped is None else inner.wrapped)

        return run

    def _scan(self, equation: Equation, operands: list[Value]) -> list[jax.Array]:
        params, closed = equation.params, equation.params["jaxpr"]
        # What is scanned over, and what is stacked, has one more axis outside the body.
        num_xs = sum(
            v.aval.ndim > a.ndim for v, a in zip(equation.invars, closed.in_avals, strict=True)
        )
        carried = sum(
            v.aval.ndim == a.ndim for v, a in zip(equation.outvars, closed.out_avals, strict=True)
        )
        fixed, xs = operands[: len(operands) - num_xs - carried], operands[len(operands) - num_xs :]
        body = self._body(closed, fixed)

        def step(carry: tuple, items: list[Array]) -> tuple:
            scanned = [Value(item, x.range) for item, x in zip(items, xs, strict=True)]
            results, wrapped = body(*map(Value.unknown, carry[0]), *scanned)
            return (results[:carried], carry[1] | wrapped), results[carried:]

        start = _widened(operands[len(fixed) :][:carried], closed), jnp.asarray(False)
        options = {name: params[name] for name in ("length", "reverse", "unroll")}
        stacked: list[jax.Array]
        (carry, wrapped), stacked = lax.scan(step, start, [x.array for x in xs], **options)
        self._note(wrapped)
        return [*carry, *stacked]

    def _while(self, equation: Equation, operands: list[Value]) -> list[jax.Array]:
        params = equation.params
        middle, stop = np.cumsum([params["cond_nconsts"], params["body_nconsts"]])
        test = self._body(params["cond_jaxpr"], operands[:middle])
        body = self._body(params["body_jaxpr"], operands[middle:stop])

        def goes_on(carry: tuple) -> jax.Array:
            (verdict,), wrapped = test(*map(Value.unknown, carry[0]))
            return verdict & ~wrapped & ~carry[1]

        start = _widened(operands[stop:], params["body_jaxpr"]), jnp.asarray(False)
        carry, wrapped = lax.while_loop(goes_on, lambda c: body(*map(Value.unknown, c[0])), start)
        self._note(wrapped | test(*map(Value.unknown, carry))[1])
        return carry

    def _cond(self, equation: Equation, operands: list[Value]) -> list[jax.Array]:
        branches = [self._body(branch, operands[1:]) for branch in equation.params["branches"]]
        results, wrapped = lax.switch(operands[0].array, branches)
        self._note(wrapped)
        return results

    def _pure_callback(self, equation: Equation, operands: list[Value]) -> list[jax.Array]:
        pairs = zip(operands, equation.invars, strict=True)
        arrays = [jnp.asarray(x.cast(widest(var.aval.dtype))) for x, var in pairs]
        wanted = [
            jax.ShapeDtypeStruct(v.aval.shape, widest(v.aval.dtype)) for v in equation.outvars
        ]
        callback, method = equation.params["callback"], equation.params["vmap_method"]
        return wide_callback(callback, wanted, arrays, method or "sequential")


def _bind(equation: Equation, arrays: list[Array], types: dict[str, np.dtype]) -> list[jax.Array]:
    """The results of `equation`, with each type that it names replaced by that of its kind."""
    primitive, params = equation.primitive, dict(equation.params)
    if primitive.name in _SCATTERS:  # its own update is tied to the declared type
        options = {name: params[name] for name in ("indices_are_sorted", "unique_indices", "mode")}
        return [_SCATTERS[primitive.name](*arrays, params["dimension_numbers"], **options)]
    for name in ("dtype", "new_dtype", "index_dtype", "preferred_element_type", "out_dtype"):
        if params.get(name) is not None:
            params[name] = types.get(kind_of(params[name]), params[name])
    results = primitive.bind(*arrays, **primitive.get_bind_params(params))
    return results if primitive.multiple_results else [results]


def _is_data(name: str, place: int) -> bool:
    """Whether this operand gives the result its numbers, or only says where they go."""
    if name in ("gather", "dynamic_slice"):
        return place == 0
    if name.startswith("scatter"):
        return place != 1
    return place < 2 if name == "dynamic_update_slice" else name != "select_n" or place > 0


def _widened(values: Sequence[Value], closed: ClosedJaxpr) -> list[jax.Array]:
    """Values that stand for the first results of `closed`, in their widest types."""
    pairs = zip(values, closed.out_avals, strict=False)
    return [jnp.asarray(x.cast(widest(aval.dtype)), widest(aval.dtype)) for x, aval in pairs]


def kind_of(dtype: np.dtype) -> str:
    """Short unsigned integers are numbers too. Only those of a whole word are meant to wrap."""
    if jnp.issubdtype(dtype, jax.dtypes.extended):
        return "key"
    if jnp.issubdtype(dtype, jnp.floating):
        return "f"
    dtype = np.dtype(dtype)
    return "i" if dtype.kind == "u" and dtype.itemsize < 4 else dtype.kind


def widest(dtype: np.dtype) -> np.dtype:
    return _WIDEST.get(kind_of(dtype), dtype)


def _narrowest(kind: str, ranges: Sequence[Range]) -> np.dtype:
    if kind == "i" and all(r.is_whole_below(2**31) for r in ranges):
        return np.dtype(np.int32)
    if kind == "f" and all(r.is_whole_below(2**24 + 1) for r in ranges):
        return np.dtype(np.float32)
    return _WIDEST[kind]
