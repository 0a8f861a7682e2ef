"""JAX's persistent cache, kept in order. Without it each command would compile afresh."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 2**28
# JAX reports trouble with its cache as a warning, and then compiles as if there were none.
_TROUBLE = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def keep_compiled_code() -> None:
    """Use a cache of our own, unless the user has set one. Call it within `catch_warnings`."""
    import jax

    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxanneal")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with suppress(OSError):  # another command may be trimming it too
        _trim(folder)
    show = warnings.showwarning

    def mend(message: Warning | str, *details: object, **more: object) -> None:
        if (trouble := re.match(_TROUBLE, str(message))) is None:
            show(message, *details, **more)  # type: ignore[arg-type]
        elif trouble[1] == "reading":
            # JAX never replaces an entry, and says only how the name of this one begins.
            with suppress(OSError):
                for entry in folder.glob(f"{trouble[2]}-*-cache"):
                    entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", _TROUBLE)
    warnings.showwarning = mend


def _trim(folder: Path) -> None:
    """Delete the entries that were used least recently, down to `MOST_BYTES`.

    JAX's own limit would fail on every entry that was written without it.
    """
    entries, total = {entry: entry.stat() for entry in folder.glob("*-cache")}, 0
    for entry in sorted(entries, key=lambda e: -max(entries[e].st_atime, entries[e].st_mtime)):
        total += entries[entry].st_size
        if total > MOST_BYTES:
            entry.unlink(missing_ok=True)
