"""`jaxanneal network`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxanneal.cli import common


def network(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A .toml or .json file, or an example: example1, example2_alone, example2, "
            "example3, chain4 or boundary.",
        ),
    ],
    until: Annotated[
        float | None,
        typer.Option(metavar="TIME", help="Give the dynamics up to this time, not the optimum."),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Search this long among candidate routes."),
    ] = None,
    seed: common.Seed = None,
    out: common.Out = None,
    plot: common.Plot = None,
    as_json: common.Json = False,
) -> None:
    """Share bandwidth: the best routes, rates and link prices. --plot draws the dynamics."""
    common.prepare(file, out=out, plot=plot)
    from jaxanneal._core import checks
    from jaxanneal.network import RouteModel, choose_routes, examples, optimum, read

    if file in examples.EXAMPLES:
        scenario = examples.example_scenario(file)
    elif Path(file).exists():
        scenario = read(file)
    else:
        known = ", ".join(examples.EXAMPLES)
        raise ValueError(f"{file} is neither a file nor an example ({known})")
    if until is not None and not checks.number("--until", until) > 0:
        raise ValueError(f"--until must be positive, got {until:g}")
    if time_limit is not None and not isinstance(scenario.model, RouteModel):
        raise ValueError(f"--time-limit is for choosing routes, and {file} lists no candidates")
    choice, extra = None, {}
    try:
        if isinstance(scenario.model, RouteModel):
            choice = choose_routes(scenario.model, time_limit=time_limit, seed=seed)
            scenario = replace(scenario, model=choice.network)
            extra = {"routes": choice.routes, "seed": choice.seed}
            if until is None:  # An optimum's keys are at the top, with candidates as without.
                best = common.plain(choice.optimum) | {"network": str(choice.network)}
                extra |= best | {"optimum": best}
            if until is not None and not as_json:
                print(choice, end="\n\n")
        net = scenario.network
        result: Any = (choice or optimum(net)) if until is None else scenario.simulate(until)
        extra |= {"network": str(net), "flows": net.flows, "links": net.links}
        common.report(result, as_json, out, None, None, **extra)
        if plot is not None:
            (scenario.simulate() if until is None else result).plot(plot)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    if choice is not None and choice.stop_reason == "interrupted":
        raise typer.Exit(130)
