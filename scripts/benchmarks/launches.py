"""What a step of a compiled program launches on an H100, and an estimate of how long it takes."""

import math
import re
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import h100
import hlo
import ptx

# Fitted to timings of lattice and sparse sweeps on an H100.
TRIP_US, LAUNCH_US, INSTRUCTIONS_PER_US, BYTES_PER_US = 10.0, 1.0, 2.3e7, 2.8e6
# Half of the data sheet's dense rates, by the type of the factors.
MULTIPLY_ADDS_PER_US = {"s8": 4.9e8, "bf16": 2.5e8, "f16": 2.5e8, "f32": 1.7e7, "f64": 1.7e7}

_TOOLS = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}


class Launch(NamedTuple):
    """A kernel, a copy, a library call or the overhead of a loop's trip."""

    name: str
    microseconds: float
    num_bytes: int = 0
    threads: int = 0
    instructions: int = 0  # of each thread
    times: float = 1  # in a step
    is_exact: bool = True  # false if a loop ends on data, and was counted once
    is_trip: bool = False


class Estimate(NamedTuple):
    launches: list[Launch]
    compile_seconds: float

    @property
    def microseconds(self) -> float:
        return sum(each.times * each.microseconds for each in self.launches)


def estimate(program: h100.Program) -> Estimate:
    """Of one step of one block, in the loop that takes most of a long run's steps."""
    with TemporaryDirectory() as folder:
        began = h100.cpu_seconds()
        compiled = program.lowered.compile({"xla_dump_to": folder, "xla_dump_emitter_re": "ptx"})
        seconds = h100.cpu_seconds() - began
        costs = Costs(Path(folder))
        loops = [
            list(costs.of(loop, 1 / program.steps_per_trip))
            for loop in step_loops(hlo.parse(compiled.as_text()))
        ]
    return max((Estimate(each, seconds) for each in loops), key=lambda each: each.microseconds)


def holds_a_step(operation: hlo.Operation) -> bool:
    """Or any part of one, as opposed to only the observable or the schedule."""
    return any(h100.STEP_SCOPE in each.source for each in operation.inside())


def step_loops(entry: list[hlo.Operation]) -> list[hlo.Operation]:
    """The innermost loops that take steps until the host says stop."""

    def takes_steps(loop: hlo.Operation) -> bool:
        is_open = loop.kind == "while" and not loop.trips and h100.STEP_SCOPE not in loop.source
        return is_open and holds_a_step(loop)

    if not (loops := list(filter(takes_steps, hlo.walk(entry)))):
        raise ValueError("this program has no loop of steps")
    return [loop for loop in loops if not any(map(takes_steps, loop.inside()))]


class Costs:
    """Costs operations by the files that XLA dumped when it compiled them."""

    def __init__(self, folder: Path) -> None:
        listing = next(folder.glob("*.thunk_sequence.txt")).read_text()
        found = re.findall(r"kernel=(\S+), profile_annotation=(\S+), launch (.*), shmem", listing)
        if not found:
            raise RuntimeError("this JAX does not list the sizes of launches: use 0.12.2 or later")
        self.kernels = {
            operation: (kernel, math.prod(map(int, re.findall(r"\d+", grid))))
            for kernel, operation, grid in found
        }
        self.sources = {
            section.partition("(")[0]: (path, section)
            for path in folder.glob("*.ptx")
            for section in path.read_text().split(".entry ")[1:]
        }
        self.lengths: dict[str, int] = {}

    def of(self, operation: hlo.Operation, times: float) -> Iterator[Launch]:
        if operation.kind == "while":
            times *= operation.trips or 1
            is_exact = bool(operation.trips) or h100.STEP_SCOPE not in operation.source
            yield Launch(f"trip of {operation.name}", TRIP_US, 0, 0, 0, times, is_exact, True)
            test = [] if operation.trips else operation.callees["condition"][0]
            yield from self._of_all([*test, *operation.body], times)
        elif operation.kind in ("conditional", "call"):
            branches = [self._of_all(c, times) for cs in operation.callees.values() for c in cs]
            yield from max(branches, key=lambda branch: Estimate(branch, 0).microseconds)
            if operation.kind == "conditional":  # the host reads which branch to take
                yield Launch(f"wait for {operation.name}", TRIP_US, times=times, is_trip=True)
        elif operation.kind not in _FREE and not operation.kind.endswith("-done"):
            yield self._launch(operation)._replace(times=times)

    def _of_all(self, operations: list[hlo.Operation], times: float) -> list[Launch]:
        return [launch for each in operations for launch in self.of(each, times)]

    def _launch(self, operation: hlo.Operation) -> Launch:
        name = f"{operation.name} → {_described(operation.results)}"
        inputs = [shape for each in operation.operands for shape in each.results]
        if products := _products(operation):
            # A library call's second result is its workspace.
            num_bytes = sum(shape.num_bytes for shape in [*inputs, operation.results[0]])
            return Launch(name, _slowest(sum(map(_product_us, products)), num_bytes), num_bytes)
        num_bytes = sum(shape.num_bytes for shape in [*inputs, *operation.results])
        if operation.name not in self.kernels:
            if "calls" in operation.callees:  # a copy of a slice
                parts = [s.num_bytes for s in [*inputs, *operation.results] if s.size > 1]
                num_bytes = 2 * min(parts, default=0)
            return Launch(name, _slowest(0, num_bytes), num_bytes)
        kernel, threads = self.kernels[operation.name]
        thread = ptx.first_thread(self.sources[kernel][1])
        instructions = self._length(kernel) + thread.repeated
        if thread.is_exact:  # it may touch only a part of its operands
            num_bytes = min(num_bytes, threads * thread.num_bytes)
        microseconds = _slowest(threads * instructions / INSTRUCTIONS_PER_US, num_bytes)
        return Launch(name, microseconds, num_bytes, threads, instructions, 1, thread.is_exact)

    def _length(self, kernel: str) -> int:
        """How many machine instructions it has."""
        if kernel not in self.lengths:
            source = self.sources[kernel][0]
            binary = source.with_suffix(".cubin")
            subprocess.run([_TOOLS / "ptxas", "-arch=sm_90a", "-o", binary, source], check=True)
            listing = subprocess.check_output([_TOOLS / "nvdisasm", "-c", binary], text=True)
            _, *sections = re.split(r"^\.text\.(\w+):", listing, flags=re.MULTILINE)
            for name, code in zip(sections[::2], sections[1::2], strict=True):
                self.lengths[name] = len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!NOP)\S", code))
        return self.lengths[kernel]


def _slowest(computing_us: float, num_bytes: int) -> float:
    return max(LAUNCH_US, computing_us, num_bytes / BYTES_PER_US)


def _products(operation: hlo.Operation) -> list[hlo.Operation]:
    """Those that a library does, or Triton, whose tiles XLA tunes only on a real device."""
    if operation.kind == "custom-call" and "__cublas" in operation.attributes:
        return [operation]
    is_triton = "__triton" in operation.attributes
    return [each for each in operation.inside() if is_triton and each.kind == "dot"]


def _product_us(product: hlo.Operation) -> float:
    left = product.operands[0].results[0]
    axes = re.search(r"lhs_contracting_dim\w+\W+?([\d\",]+)[]}]", product.attributes)[1]
    depth = math.prod(left.sides[int(axis)] for axis in re.findall(r"\d+", axes))
    rate = MULTIPLY_ADDS_PER_US.get(left.dtype, MULTIPLY_ADDS_PER_US["f32"])
    return product.results[0].size * depth / rate


def _described(shapes: list[hlo.Shape]) -> str:
    largest = max(shapes, key=lambda shape: shape.num_bytes)
    return f"{largest.dtype}{list(largest.sides)}" + f" of {len(shapes)}" * (len(shapes) > 1)
