"""Options and output that the commands share."""

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer

KernelName = Annotated[str | None, typer.Option(help="gibbs or metropolis.")]
Seed = Annotated[int | None, typer.Option(help="Up to 64 bits. [default: a fresh one, printed]")]
Out = Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Save the result, for ja.load.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE.png", help="Save a figure (png, pdf, svg).")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
CheckpointPath = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Save here as it runs; the same command resumes."),
]


def count_option(help: str, minimum: int = 1) -> Any:
    """An option for a whole number, which may be written as 1e6."""

    def parse(given: str) -> int:
        try:
            if (value := float(given)) % 1 == 0 and value >= minimum:
                return int(value)
        except ValueError:
            pass
        raise typer.BadParameter(f"must be a whole number, at least {minimum}, got {given!r}")

    return typer.Option(parser=parse, metavar="N", help=help)


def prepare(
    *inputs: Path | str | None,
    out: Path | None = None,
    plot: Path | None = None,
    csv: Path | None = None,
) -> None:
    """Check, before the run, that the outputs can be written and would replace none of `inputs`."""
    from jaxanneal import storage

    paths = [Path(path).resolve() for path in (*inputs, out, plot, csv) if path is not None]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise ValueError(f"{repeated[0]} is named twice, and one use would overwrite the other")
    for path in filter(None, (out, csv)):
        storage.check_writable(path)
    if plot is not None:
        from jaxanneal.plot import check_path

        check_path(plot)
    _keep_compiled_code()


def _keep_compiled_code() -> None:
    """Use JAX's persistent cache: a command is a new process, and would compile every time."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxanneal"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def report(
    result: Any,
    as_json: bool,
    out: Path | None = None,
    plot: Path | None = None,
    csv: Path | None = None,
    **extra: Any,
) -> None:
    """Save and print `result`, then draw it. `extra` adds fields to the JSON."""
    import jax

    if jax.process_index() > 0:  # every host holds the same result
        return
    try:
        if out is not None:
            result.save(out)
        if csv is not None:
            result.to_csv(csv)
    finally:  # neither a full disk nor a closed pipe may cost the other copy of the result
        print(json.dumps(plain(result) | plain(extra), allow_nan=False) if as_json else result)
    if plot is not None:
        result.plot(plot)


def plain(value: Any) -> Any:
    """`value` as JSON's types. NaN and infinities become null, and a model its description."""
    from jaxanneal.models.base import Model

    if dataclasses.is_dataclass(value) and not isinstance(value, Model):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    value = value._asdict() if hasattr(value, "_asdict") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def numbers(option: str, listed: str) -> list[float]:
    """The numbers in a list such as `0.05,0.1`."""
    try:
        return [float(item) for item in listed.split(",")]
    except ValueError:
        raise ValueError(
            f"{option} must be numbers and commas, like 0.05,0.1; got {listed!r}"
        ) from None
