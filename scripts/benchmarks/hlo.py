"""A compiled program's text, read into operations."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_OPERATION = re.compile(r"\s+(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\(([^)]*)\)(.*)")
_CALLEES = re.compile(r"\b(calls|to_apply|body|condition|\w+_computations?)=(\{[^}]*\}|%[\w.-]+)")
_NAME = re.compile(r"%([\w.-]+)")


class Shape(NamedTuple):
    dtype: str
    sides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.sides)

    @property
    def num_bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return self.size * int(bits[0] if bits else 8) // 8


@dataclass(eq=False, repr=False)
class Operation:
    name: str
    kind: str
    results: list[Shape]
    operands: list["Operation"]
    attributes: str
    callees: dict[str, list[list["Operation"]]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self.name} ({self.source})"

    @property
    def source(self) -> str:
        """The scopes and the primitive that it was traced from."""
        found = re.search(r'op_name="([^"]*)"', self.attributes)
        return found[1] if found else ""

    @property
    def trips(self) -> int | None:
        """Of a loop, if the compiler knows them. Otherwise the host waits for each test."""
        found = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.attributes)
        return int(found[1]) if found else None

    @property
    def body(self) -> list["Operation"]:
        return self.callees["body"][0]

    def inside(self) -> Iterator["Operation"]:
        """All that it calls, to any depth."""
        for computations in self.callees.values():
            for computation in computations:
                yield from walk(computation)


def walk(computation: list[Operation]) -> Iterator[Operation]:
    for operation in computation:
        yield operation
        yield from operation.inside()


def parse(text: str) -> list[Operation]:
    """The entry computation. The text defines each name before it uses it."""
    computations: dict[str, list[Operation]] = {}
    operations: dict[str, Operation] = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            current = computations["ENTRY" if header[1] else header[2]] = []
        elif found := _OPERATION.match(line):
            name, results, kind, operands, attributes = found.groups()
            inputs = [operations[each] for each in _NAME.findall(operands)]
            operations[name] = Operation(name, kind, _shapes(results), inputs, attributes)
            for role, names in _CALLEES.findall(attributes):
                operations[name].callees[role] = [computations[n] for n in _NAME.findall(names)]
            current.append(operations[name])
    return computations["ENTRY"]


def _shapes(text: str) -> list[Shape]:
    arrays = re.findall(r"(\w+)\[([\d,]*)\]", text)
    return [Shape(dtype, tuple(map(int, re.findall(r"\d+", sides)))) for dtype, sides in arrays]
