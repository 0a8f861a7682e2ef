"""`jaxanneal constants`."""

import math
from typing import Annotated

import typer

import jaxanneal as ja
from jaxanneal._core import text
from jaxanneal.cli import common, models

_PUBLISHED = ("M", "gamma0", "weak_law", "strong_law", "improved_strong_law")
_SHARP = (
    *("d_star", "m", "b", "v_max", "concentration_threshold", "mixing_threshold"),
    *("observable", "v", "limit", "min_energy", "excitation"),
)
_MEANINGS = {
    "X_n ends on the minima": "the last state is a global minimum, with a chance that tends to 1",
    "law of X_n converges": "and all global minima become equally likely",
    "weak law": "the time average A_n tends to the mean over the minima, in mean square",
    "strong law": "and it does so along almost every single run",
}


def constants(
    model: models.ModelName,
    kernel: common.KernelName = None,
    observable: Annotated[
        str | None,
        typer.Option(help="The f of v(f): magnetization, energy or state. [default: as in sweep]"),
    ] = None,
    format: models.Format = None,
    instance: models.Instance = None,
    maximize: models.Maximize = None,
    colors: models.Colors = None,
    columns: models.Columns = None,
    header: models.Header = None,
    comments: models.Comments = None,
    as_json: common.Json = False,
) -> None:
    """Show which γ are safe: Gantert's thresholds and, for a small model, the sharp ones."""
    from jaxanneal.mcmc.observables import check_observable

    loaded = models.load_model(model, format, instance, maximize, colors, columns, header, comments)
    laws = ja.constants(loaded, kernel)
    check_observable(loaded, observable)
    sharp, reason = None, None
    try:
        sharp = ja.exact.barriers(loaded, observable, kernel=kernel)
    except ValueError as refusal:  # too large, or without an energy
        reason = str(refusal)
    if as_json:
        fields = {name: getattr(laws, name) for name in _PUBLISHED}
        fields |= {name: getattr(sharp, name, None) for name in _SHARP}
        fields["num_minima"] = None if sharp is None else len(sharp.minima)
        common.report(laws, True, model=loaded, **fields, no_sharp_constants=reason)
        return
    print(f"{text.printable(loaded)}, cooled as β_n = γ log(n + n0)\n\n{laws}\n")
    print(sharp or f"No sharp thresholds: {text.printable(reason)}.")
    if math.isfinite(laws.gamma0) or sharp:
        print(f"\n{text.table(['property', 'meaning'], _MEANINGS.items())}")
        beyond = "; above the sharp ones they fail for some start or some f" if sharp else ""
        print(f"Above Gantert's thresholds these may still hold{beyond}.")
