"""Each check passes a sound program, and fails its twin that has the fault."""

import h100
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.cuda import faults

MATRIX = np.zeros((256, 256), np.float32)
WORDS = np.zeros((64, 1024), np.uint32)


def compiled(function, *arguments, **options):
    jitted = jax.jit(function, compiler_options=options)
    return faults.compiled(jitted.lower(*h100.on_device(arguments)))


def looped(step, steps_per_trip=2):
    """A program like the runner's, and its entry."""

    def named(_, block):
        with jax.named_scope(h100.STEP_SCOPE):
            return step(block)

    def run(block, stop):
        def trip(carry):
            return carry[0] + 1, lax.fori_loop(0, steps_per_trip, named, carry[1])

        return lax.while_loop(lambda carry: carry[0] < stop, trip, (0, block))

    traced = jax.jit(run).trace(*h100.on_device(((WORDS, WORDS), np.int32(0))))
    program = h100.Program(traced.lower(), None, WORDS.shape[-1], h100.steps_per_trip(traced))
    return program, faults.compiled(program.lowered)


def sweep(block, between=lambda words: words):
    def redrawn(other):
        mixed = between(other * np.uint32(0x9E3779B1))
        return lax.optimization_barrier(mixed ^ (mixed >> 15))

    black = redrawn(block[1])
    return black, redrawn(black + block[0])


@pytest.mark.parametrize("triton", [True, False], ids=["triton", "cublas"])
def test_tf32(triton):
    def product(precision):
        def square(x):
            return jnp.matmul(x, x, precision=precision)

        return compiled(square, MATRIX, xla_gpu_enable_triton_gemm=triton)

    assert not faults.tf32_products(product("highest"))
    assert faults.tf32_products(product(None))


def test_float_atomics():
    def scattered(dtype):
        return compiled(lambda x, k: x.at[k].add(x), MATRIX[0].astype(dtype), WORDS[0, :256])

    assert not faults.float_atomics(scattered(np.int32))
    assert faults.float_atomics(scattered(np.float32))


def test_a_split_half_sweep():
    split = looped(lambda block: sweep(block, lax.optimization_barrier))
    assert faults.lattice_passes(*looped(sweep), WORDS.size) == 2
    assert faults.lattice_passes(*split, WORDS.size) == 4


def test_a_wait_within_a_step():
    def repeated(count):
        return looped(lambda block: lax.fori_loop(0, count(block), lambda _, b: sweep(b), block))

    _, branching = looped(lambda block: lax.cond(block[0][0, 0] > 0, sweep, lambda b: b, block))
    assert not faults.waits_within_a_step(repeated(lambda block: 5)[1])
    assert faults.waits_within_a_step(repeated(lambda block: jnp.int32(block[0][0, 0]))[1])
    assert faults.waits_within_a_step(branching)


def test_a_wait_at_each_step():
    assert not faults.waits_at_each_step(looped(sweep, steps_per_trip=16)[0])
    assert faults.waits_at_each_step(looped(sweep, steps_per_trip=1)[0])
