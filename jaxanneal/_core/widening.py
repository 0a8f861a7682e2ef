"""A user's function, rewritten to give what NumPy would give in 64 bits.

Each operation runs in 64 bits, unless the bounds on its numbers prove 32 to be exact. An integer
that might pass even 64 bits has a float64 shadow, and the result is NaN if one of them has wrapped.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal

from jaxanneal._core import functions
from jaxanneal._core.functions import Equation, Traced
from jaxanneal._core.ranges import CHOICES, MOVES, Range, result_range

Bounds = tuple[float, float] | None  # on every integer among the arguments

_COARSEST = 2.0**-14  # the share of a function's spread that rounding may take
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


def trace(
    name: str, function: Callable[..., Any], *examples: Any, bounds: Bounds = None
) -> tuple[Traced, Any]:
    """As `functions.trace`, for a function that returns one array of real numbers.

    The result is int32 or float32 where that is exact, and otherwise float64. Where 64 bits are not
    to be had, or the function closes over tracers, it is traced as it is.
    """
    if not functions.can_use_64_bits():
        return functions.trace(name, function, *examples)
    closed, shapes = _first_trace(name, function, examples)
    is_real = isinstance(shapes, jax.ShapeDtypeStruct) and _kind(shapes.dtype) in "biuf"
    if not is_real or any(isinstance(x, jax.core.Tracer) for x in closed.consts):
        return functions.trace(name, function, *examples)
    found: list[Range] = []

    def rewritten(*args: Any) -> jax.Array:
        run, leaves = _Interpreter(), jax.tree.leaves(args)
        (result,) = run.evaluate(closed, [_argument(leaf, bounds) for leaf in leaves])
        found.append(result.range)
        return run.finish(result, _kind(shapes.dtype))

    with jax.enable_x64():
        made = functions.trace(name, rewritten, *examples)
    (extent,) = found
    if extent.rounded().error > _COARSEST * extent.spread > 0:
        raise ValueError(
            f"{name} varies by at most {extent.spread:.3g}, but float64 rounds it by up to "
            f"{extent.rounded().error:.3g}: take the large constant out of it"
        )
    return made


def _first_trace(name: str, function: Callable[..., Any], examples: Any) -> tuple[Any, Any]:
    """With 64-bit arguments and constants, unless the function is tied to JAX's 32-bit mode.

    A loop can insist on float32, and `jax.random` draws other numbers in 64 bits.
    """
    wide = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, _widest(x.dtype)), examples)
    try:
        with jax.enable_x64():
            closed, shapes = functions.jaxpr_of(name, function, *wide)
        if not functions.draws_random_numbers(closed):
            return closed, shapes
    except TypeError:
        pass
    return functions.jaxpr_of(name, function, *examples)


@dataclass
class _Value:
    array: Any  # a NumPy array if it is a constant, so that it changes type on the host
    range: Range
    shadow: Any = None
    casts: dict[np.dtype, Any] = field(default_factory=dict)

    @staticmethod
    def constant(array: Any) -> "_Value":
        if _kind(getattr(array, "dtype", np.dtype(float))) == "key":
            return _Value(array, Range(spread=0.0))
        return _Value(np.array(array), Range.of_constant(np.asarray(array)))

    @staticmethod
    def unknown(array: jax.Array) -> "_Value":
        return _Value(array, Range.of_type(array.dtype))

    def cast(self, dtype: np.dtype) -> Any:
        if dtype not in self.casts:
            self.casts[dtype] = (
                self.array if self.array.dtype == dtype else self.array.astype(dtype)
            )
        return self.casts[dtype]

    def estimate(self) -> Any:
        return self.cast(_WIDEST["f"]) if self.shadow is None else self.shadow


class _Interpreter:
    """Evaluates a jaxpr in the types that its values need, and not those that it declares."""

    def __init__(self) -> None:
        self.wrapped: Any = None  # whether an integer has; None while none could have

    def evaluate(self, closed: Any, arguments: Sequence[_Value]) -> list[_Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = map(_Value.constant, getattr(closed, "consts", ()))
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variable: Any) -> _Value:
            if isinstance(variable, Literal):
                return _Value.constant(np.asarray(variable.val, variable.aval.dtype))  # type: ignore[attr-defined]
            return known[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def finish(self, result: _Value, kind: str) -> jax.Array:
        self._settle(result)
        if self.wrapped is not None:
            return jnp.where(self.wrapped, np.nan, result.cast(_WIDEST["f"]))
        dtype = _narrowest("i" if kind == "i" else "f", [result.range])
        return jnp.asarray(result.cast(dtype if dtype.itemsize == 4 else _WIDEST["f"]))

    def _note(self, wrapped: jax.Array) -> None:
        self.wrapped = wrapped.any() if self.wrapped is None else self.wrapped | wrapped.any()

    def _settle(self, value: _Value) -> _Value:
        """`value` for an operation that needs the integer itself."""
        if value.shadow is None:
            return value
        self._note(~(jnp.abs(value.shadow - value.cast(_WIDEST["f"])) < 2.0**62))
        return _Value.unknown(value.array)

    def _apply(self, equation: Equation, operands: list[_Value]) -> list[_Value]:
        name, params = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.evaluate(params.get("jaxpr", params.get("call_jaxpr")), operands)
        kinds = [_kind(var.aval.dtype) for var in equation.outvars]
        is_modular = kinds[:1] == ["i"] and name in _MODULAR | MOVES | CHOICES
        if not is_modular:
            operands = list(map(self._settle, operands))
        if name in ("scan", "while", "cond", "pure_callback"):
            return list(map(_Value.unknown, getattr(self, f"_{name}")(equation, operands)))
        if name in _NEED_THEIR_WIDTH or (name not in _SCATTERS and _holds_a_jaxpr(params)):
            return self._as_declared(equation, operands)

        found = None
        if kinds and set(kinds) <= {"i", "f"}:
            found = result_range(equation, [operand.range for operand in operands])
        if found is not None and kinds[0] == "f" and name not in MOVES | CHOICES:
            found = found.rounded()
        # Operands and results of one kind share a type, as most operations require.
        ranges = {k: [found or Range()] for k in kinds if found or is_modular or k != "i"}
        for var, operand in zip(equation.invars, operands, strict=True):
            ranges.setdefault(_kind(var.aval.dtype), []).append(operand.range)
        types = {kind: _narrowest(kind, ranges[kind]) for kind in ranges if kind in _WIDEST}
        if "c" in types:
            types["f"] = _WIDEST["f"]
        arrays = [
            operand.cast(types.get(_kind(var.aval.dtype), var.aval.dtype))
            for var, operand in zip(equation.invars, operands, strict=True)
        ]
        try:
            results = _bind(equation, arrays, types)
        except TypeError:  # JAX has hundreds of operations, and a few take only one type
            return self._as_declared(equation, operands)
        if (found and found.size < 2**63) or kinds[:1] != ["i"]:
            return [_Value(x, found) if found else _Value.unknown(x) for x in results]
        if name in ("abs", "shift_left"):
            factor = jnp.exp2(operands[-1].estimate()) if name == "shift_left" else 1
            self._note(jnp.abs(operands[0].estimate() * factor) >= 2.0**63)
        if not is_modular or (name not in _MODULAR and all(x.shadow is None for x in operands)):
            return list(map(_Value.unknown, results))
        estimates = [
            operand.estimate() if _is_data(name, place) else array
            for place, (operand, array) in enumerate(zip(operands, arrays, strict=True))
        ]
        shadows = _bind(equation, estimates, {"i": _WIDEST["f"]})
        extent = found or Range(whole=True)
        return [_Value(x, extent, shadow) for x, shadow in zip(results, shadows, strict=True)]

    def _as_declared(self, equation: Equation, operands: list[_Value]) -> list[_Value]:
        types = [var.aval.dtype for var in equation.invars]
        for operand, dtype in zip(operands, types, strict=True):
            if _kind(dtype) == "i" and operand.range.size > Range.of_type(dtype).size:
                self._note(jnp.asarray(operand.cast(dtype).astype(np.int64) != operand.array))
        results = _bind(equation, list(map(_Value.cast, operands, types)), {})
        if equation.primitive.name == "shift_right_logical" and operands[0].range.low >= 0:
            return [_Value(results[0], replace(operands[0].range, low=0))]
        return list(map(_Value.unknown, results))

    def _body(self, closed: Any, fixed: Sequence[_Value]) -> Callable[..., tuple[list, jax.Array]]:
        """`closed` as a function of further values, with wide results and whether any wrapped."""

        def run(*arguments: _Value) -> tuple[list, jax.Array]:
            inner = _Interpreter()
            # Without the casts made so far, and keeping those made inside to themselves.
            values = [_Value(x.array, x.range) for x in (*fixed, *arguments)]
            results = _widened([inner._settle(x) for x in inner.evaluate(closed, values)], closed)
            return results, jnp.asarray(False if inner.wrapped is None else inner.wrapped)

        return run

    def _scan(self, equation: Equation, operands: list[_Value]) -> list[jax.Array]:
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

        def step(carry: tuple, items: list[jax.Array]) -> tuple:
            scanned = [_Value(item, x.range) for item, x in zip(items, xs, strict=True)]
            results, wrapped = body(*map(_Value.unknown, carry[0]), *scanned)
            return (results[:carried], carry[1] | wrapped), results[carried:]

        start = _widened(operands[len(fixed) :][:carried], closed), jnp.asarray(False)
        options = {name: params[name] for name in ("length", "reverse", "unroll")}
        stacked: list[jax.Array]
        (carry, wrapped), stacked = lax.scan(step, start, [x.array for x in xs], **options)
        self._note(wrapped)
        return [*carry, *stacked]

    def _while(self, equation: Equation, operands: list[_Value]) -> list[jax.Array]:
        params = equation.params
        middle, stop = np.cumsum([params["cond_nconsts"], params["body_nconsts"]])
        test = self._body(params["cond_jaxpr"], operands[:middle])
        body = self._body(params["body_jaxpr"], operands[middle:stop])

        def goes_on(carry: tuple) -> jax.Array:
            (verdict,), wrapped = test(*map(_Value.unknown, carry[0]))
            return verdict & ~wrapped & ~carry[1]

        start = _widened(operands[stop:], params["body_jaxpr"]), jnp.asarray(False)
        carry, wrapped = lax.while_loop(goes_on, lambda c: body(*map(_Value.unknown, c[0])), start)
        self._note(wrapped | test(*map(_Value.unknown, carry))[1])
        return carry

    def _cond(self, equation: Equation, operands: list[_Value]) -> list[jax.Array]:
        branches = [self._body(branch, operands[1:]) for branch in equation.params["branches"]]
        results, wrapped = lax.switch(operands[0].array, branches)
        self._note(wrapped)
        return results

    def _pure_callback(self, equation: Equation, operands: list[_Value]) -> list[jax.Array]:
        """JAX may call back in a thread that has no 64-bit mode, so numbers travel as words."""
        given = [_widest(var.aval.dtype) for var in equation.invars]
        wanted = [
            jax.ShapeDtypeStruct(v.aval.shape, _widest(v.aval.dtype)) for v in equation.outvars
        ]
        callback = functools.partial(_call_back, equation.params["callback"], given, wanted)
        words = jax.pure_callback(
            callback,
            jax.eval_shape(_as_words, wanted),
            *_as_words(
                [jnp.asarray(x.cast(dtype)) for x, dtype in zip(operands, given, strict=True)]
            ),
            vmap_method=equation.params["vmap_method"] or "sequential",
        )
        return [
            lax.bitcast_convert_type(x, like.dtype) if like.dtype.itemsize == 8 else x
            for x, like in zip(words, wanted, strict=True)
        ]


def _as_words(arrays: list[jax.Array]) -> list[jax.Array]:
    return [lax.bitcast_convert_type(x, np.uint32) if x.dtype.itemsize == 8 else x for x in arrays]


def _call_back(callback: Any, given: list, wanted: list, *words: jax.Array) -> list[np.ndarray]:
    with jax.enable_x64():
        arguments = [
            jnp.asarray(np.array(x).view(dtype)[..., 0] if dtype.itemsize == 8 else x)
            for x, dtype in zip(words, given, strict=True)
        ]
        results = [np.array(x, y.dtype) for x, y in zip(callback(*arguments), wanted, strict=True)]
    return [
        np.ascontiguousarray(x[..., None]).view("u4") if x.itemsize == 8 else x for x in results
    ]


def _argument(leaf: jax.Array, bounds: Bounds) -> _Value:
    if bounds is None or _kind(leaf.dtype) != "i":
        return _Value.unknown(leaf)
    return _Value(leaf, Range.between(*bounds, True))


def _bind(equation: Equation, arrays: list[Any], types: dict[str, np.dtype]) -> list[jax.Array]:
    """The results of `equation`, with each type that it names replaced by that of its kind."""
    primitive, params = equation.primitive, dict(equation.params)
    if primitive.name in _SCATTERS:  # its own update is tied to the declared type
        options = {name: params[name] for name in ("indices_are_sorted", "unique_indices", "mode")}
        return [_SCATTERS[primitive.name](*arrays, params["dimension_numbers"], **options)]
    for name in ("dtype", "new_dtype", "index_dtype", "preferred_element_type", "out_dtype"):
        if params.get(name) is not None:
            params[name] = types.get(_kind(params[name]), params[name])
    results = primitive.bind(*arrays, **primitive.get_bind_params(params))
    return results if primitive.multiple_results else [results]


def _is_data(name: str, place: int) -> bool:
    """Whether this operand gives the result its numbers, or only says where they go."""
    if name in ("gather", "dynamic_slice"):
        return place == 0
    if name.startswith("scatter"):
        return place != 1
    return place < 2 if name == "dynamic_update_slice" else name != "select_n" or place > 0


def _widened(values: Sequence[_Value], closed: Any) -> list[jax.Array]:
    """Values that stand for the first results of `closed`, in their widest types."""
    pairs = zip(values, closed.out_avals, strict=False)
    return [jnp.asarray(x.cast(_widest(aval.dtype)), _widest(aval.dtype)) for x, aval in pairs]


def _holds_a_jaxpr(params: dict[str, Any]) -> bool:
    return next(functions.inner_jaxprs(params), None) is not None


def _kind(dtype: Any) -> str:
    """Short unsigned integers are numbers too. Only those of a whole word are meant to wrap."""
    if jnp.issubdtype(dtype, jax.dtypes.extended):
        return "key"
    if jnp.issubdtype(dtype, jnp.floating):
        return "f"
    dtype = np.dtype(dtype)
    return "i" if dtype.kind == "u" and dtype.itemsize < 4 else dtype.kind


def _widest(dtype: Any) -> np.dtype:
    return _WIDEST.get(_kind(dtype), dtype)


def _narrowest(kind: str, ranges: Sequence[Range]) -> np.dtype:
    if kind == "i" and all(r.is_whole_below(2**31) for r in ranges):
        return np.dtype(np.int32)
    if kind == "f" and all(r.is_whole_below(2**24 + 1) for r in ranges):
        return np.dtype(np.float32)
    return _WIDEST[kind]
