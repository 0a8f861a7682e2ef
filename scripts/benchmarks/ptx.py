"""What one thread of a CUDA kernel executes, with its loops followed to their ends."""

import operator
import re
from collections import Counter
from typing import NamedTuple

_LONGEST_RUN = 10**6
_ARITHMETIC = {
    "mov": lambda a: a,
    "cvt": lambda a: a,
    "cvta": lambda a: a,
    "not": operator.not_,
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "shl": lambda a, b: a << b % 64,
    "shr": lambda a, b: a >> b % 64,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "selp": lambda a, b, chosen: a if chosen else b,
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Thread(NamedTuple):
    repeated: int  # instructions, beyond one pass through the code
    num_bytes: int  # that it loads from and stores to global memory
    is_exact: bool  # false if a loop ends on data, and was counted once


class _Instruction(NamedTuple):
    guard: str
    words: list[str]  # as in ld.global.v4.b32
    operands: list[str]

    @property
    def num_bytes(self) -> int:
        if self.words[0] not in ("ld", "st", "atom", "red") or "global" not in self.words:
            return 0
        width = next((int(word[1:]) for word in self.words if re.fullmatch(r"v\d", word)), 1)
        return width * int(re.search(r"\d+", self.words[-1])[0]) // 8


def first_thread(source: str) -> Thread:
    """Follow the integers that do not depend on data, which include the counters of loops."""
    code, labels = _parse(source)
    values: dict[str, int | None] = {f"%{name}.{a}": 0 for name in ("tid", "ctaid") for a in "xyz"}
    visits, place, is_exact = Counter[int](), 0, True
    for _ in range(_LONGEST_RUN):
        if place == len(code):
            break
        guard, words, operands = code[place]
        visits[place], place = visits[place] + 1, place + 1
        holds = values.get(guard.lstrip("!")) if guard else True
        if holds is not None and bool(holds) == guard.startswith("!"):
            continue
        if words[0] == "ret" and holds is not None:
            break
        if words[0] == "bra":
            if holds is not None:
                place = labels[operands[0]]
            elif labels[operands[0]] < place:
                is_exact = False
        elif operands and words[0] != "st":
            known = _evaluate(words, operands[1:], values) if holds is not None else None
            values |= dict.fromkeys(re.findall(r"%\w+", operands[0]), known)
    else:
        visits, is_exact = Counter(), False
    num_bytes = sum(each.num_bytes * max(visits[k], 1) for k, each in enumerate(code))
    return Thread(visits.total() - len(visits), num_bytes, is_exact)


def _parse(source: str) -> tuple[list[_Instruction], dict[str, int]]:
    code, labels = [], {}
    for line in source.splitlines():
        if label := re.match(r"(\$\w+):", line):
            labels[label[1]] = len(code)
        elif found := re.match(r"\s+(?:@(\S+) +)?([a-z][\w.:]*)\s*([^;]*);", line):
            operands = re.findall(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+", found[3])
            code.append(_Instruction(found[1] or "", found[2].split("."), operands))
    return code, labels


def _evaluate(words: list[str], operands: list[str], values: dict[str, int | None]) -> int | None:
    if words[0] == "ld" and "param" in words:
        return 0  # a loop may count by stepping a pointer
    function = _COMPARISONS.get(words[1]) if words[0] == "setp" else _ARITHMETIC.get(words[0])
    inputs = [int(x) if re.fullmatch(r"-?\d+", x) else values.get(x) for x in operands]
    if function is None or None in inputs or "hi" in words or words[-1].startswith("f"):
        return None
    if words[0] == "setp" and words[-1].startswith("u"):
        inputs = [x % 2 ** int(words[-1][1:]) for x in inputs]
    if words[0] == "setp" and len(inputs) == 3:  # as in setp.lt.and.s32
        return _ARITHMETIC[words[2]](function(*inputs[:2]), inputs[2])
    half = 2**63 if "wide" in words or any(word.endswith("64") for word in words) else 2**31
    return (function(*inputs) + half) % (2 * half) - half
