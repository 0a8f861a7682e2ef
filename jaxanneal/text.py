"""Plain-text pieces of the summaries that results print."""

import math
from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """A user's text with control characters escaped, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns under a header."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def with_error(value: float, error: float) -> str:
    """`value ± error`, to the second digit of the error. An error of NaN means unresolved."""
    if math.isnan(value):
        return "unresolved"
    if math.isnan(error):
        return f"{value:.6g} (unresolved)"
    if error == 0 or math.isinf(error) or math.isinf(value):
        return f"{value:.10g}"
    size = math.floor(math.log10(max(abs(value), error)))
    decimals = 1 - math.floor(math.log10(error))
    if -4 < size < 9 and decimals > -4:
        return f"{value:.{max(decimals, 0)}f} ± {error:.{max(decimals, 0)}f}"
    digits, scale = decimals + size, 10.0**size
    return f"({value / scale:.{digits}f} ± {error / scale:.{digits}f})e{size}"


def count(number: int, noun: str) -> str:
    """`1 chain`, `1,024 chains`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
