"""`jaxanneal solve`."""

import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxanneal as ja
from jaxanneal import text
from jaxanneal.cli import common, models

if TYPE_CHECKING:
    from jaxanneal.solver.result import SolveResult

_MOST_SHOWN = 200  # labels in a group, and groups


def solve(
    model: models.ModelName,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="[default: until more time is unlikely to help]"),
    ] = None,
    target: Annotated[
        float | None,
        typer.Option(metavar="VALUE", help="Stop at a cut, length or energy this good."),
    ] = None,
    sweeps: Annotated[
        int | None, common.count_option("A budget that, with --seed, makes a run repeatable.", 0)
    ] = None,
    chains: Annotated[
        int | None, common.count_option("[default: enough for every core or device]")
    ] = None,
    format: models.Format = None,
    instance: models.Instance = None,
    maximize: models.Maximize = None,
    colors: models.Colors = None,
    seed: common.Seed = None,
    out: common.Out = None,
    plot: common.Plot = None,
    checkpoint: common.CheckpointPath = None,
    as_json: common.Json = False,
) -> None:
    """Search for the best cut, colouring, tour or state. Ctrl-C prints the best so far."""
    common.prepare(model, checkpoint, out=out, plot=plot)
    result = ja.solve(
        models.load_model(model, format, instance, maximize, colors),
        time_limit=time_limit,
        target=target,
        num_sweeps=sweeps,
        num_chains=chains,
        seed=seed,
        checkpoint=checkpoint,
    )
    answer = _answer(result)
    common.report(result, as_json, out, plot, sample=result.sample, answer=answer)
    import jax

    if not as_json and jax.process_index() == 0:
        print(_describe(answer))
    if result.stop_reason == "interrupted":
        raise typer.Exit(130)


def _answer(result: "SolveResult") -> dict[str, list[Any]]:
    """The best state in the problem's own terms, as named lists of the user's labels."""
    if result.sample is None:
        return {"state": [result.state.item()]}
    if result.objective_name == "length":
        return {"tour": list(result.sample)}
    groups: dict[int, list[Hashable]] = {}
    for label, value in result.sample.items():
        groups.setdefault(value, []).append(label)
    if result.objective_name in ("cut", "conflicts"):
        # Sides and colours are interchangeable, so they are numbered as they first appear.
        noun = "side" if result.objective_name == "cut" else "colour"
        return {f"{noun} {number}": group for number, group in enumerate(groups.values(), 1)}
    return {f"value {value}": groups[value] for value in sorted(groups, reverse=True)}


def _describe(answer: dict[str, list[Any]]) -> str:
    lines = []
    for name, labels in list(answer.items())[:_MOST_SHOWN]:
        shown = ", ".join(map(text.printable, labels[:_MOST_SHOWN]))
        if len(labels) > _MOST_SHOWN:
            shown += f", and {len(labels) - _MOST_SHOWN:,} more"
        line = f"{name}: {shown}"
        lines += textwrap.wrap(
            line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    if max(map(len, [answer, *answer.values()])) > _MOST_SHOWN:
        lines.append("--json and --out give the whole answer")
    return "\n".join(lines)
