"""`jaxanneal network`."""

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
    out: common.Out = None,
    plot: common.Plot = None,
    as_json: common.Json = False,
) -> None:
    """Share bandwidth: the best rates and link prices. --plot draws the dynamics."""
    common.prepare(file, out=out, plot=plot)
    from jaxanneal.network import examples, optimum, read

    if file in examples.EXAMPLES:
        scenario = examples.example_scenario(file)
    elif Path(file).exists():
        scenario = read(file)
    else:
        raise ValueError(
            f"{file} is neither a file nor an example ({', '.join(examples.EXAMPLES)})"
        )
    net = scenario.network
    try:
        result: Any = optimum(net) if until is None else scenario.simulate(until)
        common.report(result, as_json, out, network=str(net), flows=net.flows, links=net.links)
        if plot is not None:
            (scenario.simulate() if until is None else result).plot(plot)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
