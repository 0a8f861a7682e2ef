"""Plain-text pieces of the summaries that results print."""

import locale
import math
import sys
from collections.abc import Iterable, Sequence

_SPELLED = {
    **{"β": "beta", "γ": "gamma", "Δ": "Delta", "ε": "epsilon", "λ": "lambda", "π": "pi"},
    **{"Σ": "sum", "±": "+/-", "×": "x", "−": "-", "≤": "<=", "≥": ">=", "≈": "~", "→": "->"},
    **{"∞": "inf", "…": "...", "·": "*", "²": "^2", "√": "sqrt", "–": "-", "′": "'"},
    **{"α": "alpha", "μ": "mu", "ν": "nu", "ω": "omega", "‖": "||", "∝": "~", "½": "1/2"},
    **{"⁻": "^-", "¹": "^1", "³": "^3", "⁴": "^4", "Π": "prod", "ü": "ue"},
}


def encodable(text: str) -> str:
    """`text` with a spelling for each character that standard output or `open` could not encode."""
    encodings = getattr(sys.stdout, "encoding", None) or "utf-8", locale.getpreferredencoding(False)
    lacking = [char for char in set(text) if not all(char.encode(e, "ignore") for e in encodings)]
    spelled = text.translate({ord(char): _SPELLED.get(char, ascii(char)[1:-1]) for char in lacking})
    return spelled.replace("^-^", "^-") if "⁻" in lacking else spelled


def printable(text: object) -> str:
    """A user's text with control characters escaped, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns under a header."""
    lines = [[encodable(printable(cell)) for cell in row] for row in (header, *rows)]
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
