"""What must not be in a program that is compiled for a GPU. Each finder lists the culprits."""

import re

import hlo
import launches

FEWEST_STEPS_PER_WAIT = 16
_FLOAT = re.compile(r"b?f\d|c\d")
_PRODUCT = re.compile(r"__cublas\$(gemm|lt)|__cudnn\$conv")


def compiled(lowered):
    return hlo.parse(lowered.compile().as_text())


def tf32_products(entry):
    """Short of the highest precision, a product of float32 keeps 10 bits of each factor."""

    def rounds(product):
        if not any(each.results[0].dtype in ("f32", "c64") for each in product.operands[:2]):
            return False
        exact = r"operand_precision\W+highest\W+highest|algorithm\W+(alg_)?dot_f32_f32_f32\b"
        return not re.search(exact, product.attributes, re.IGNORECASE)

    return [
        each
        for each in hlo.walk(entry)
        if (each.kind in ("dot", "convolution") or _PRODUCT.search(each.attributes))
        and rounds(each)
    ]


def float_atomics(entry):
    """Scatters that combine floats which may meet at one index."""

    def combines(scatter):
        return any(each.kind not in ("parameter", "tuple") for each in scatter.inside())

    return [
        each
        for each in hlo.walk(entry)
        if each.kind == "scatter"
        and any(_FLOAT.match(result.dtype) for result in each.results)
        and "unique_indices=true" not in each.attributes
        and combines(each)
    ]


def waits_within_a_step(entry):
    """The host reads the test of a loop of unknown length, and the choice of a branch."""
    return [
        each
        for loop in launches.step_loops(entry)
        for each in loop.inside()
        if each.kind == "conditional" or (each.kind == "while" and each.trips is None)
    ]


def waits_at_each_step(program):
    return program.steps_per_trip < FEWEST_STEPS_PER_WAIT


def lattice_passes(program, entry, num_words):
    """How many arrays of `num_words` or more, one colour of a block, a step's kernels write."""

    def redraws(fusion):
        # The observable's count of bits may share the step's indices, and so its name.
        return launches.holds_a_step(fusion) and all(x.kind != "popcnt" for x in fusion.inside())

    def passes(operations):
        return sum(
            (each.trips or 1) * passes(each.body)
            if each.kind == "while"
            else sum(result.size >= num_words for result in each.results)
            for each in operations
            if each.kind == "while" or (each.kind == "fusion" and redraws(each))
        )

    return max(passes(loop.body) for loop in launches.step_loops(entry)) / program.steps_per_trip
