"""Writing to a path so that nothing is lost but the content that it was asked to replace."""

import errno
import glob
import hashlib
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

FilePath = str | os.PathLike[str]
_LONGEST_NAME = 200  # in bytes, which leaves room for an ending within the usual 255


def is_stream(path: FilePath) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, and so is written through."""
    is_node = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_node or _descriptor(path) is not None


def check_access(path: FilePath) -> None:
    """Fail now, and not after a long run, if `path` cannot be written."""
    try:
        if (descriptor := _descriptor(path)) is not None:
            os.write(descriptor, b"")
            return
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
            if stat.S_ISDIR(mode) or stat.S_ISSOCK(mode):
                kind = "directory" if stat.S_ISDIR(mode) else "socket"
                raise ValueError(f"cannot write {path}: it is a {kind}")
            if not os.access(path, os.W_OK):  # renaming over it would succeed
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not is_stream(path):
            scratch = _scratch_beside(path)
            scratch.touch(exist_ok=False)
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


def replacing(path: FilePath) -> AbstractContextManager[IO[bytes]]:
    """A binary file whose content goes to `path` only once it is complete."""
    return _written_through(path) if is_stream(path) else _renamed_over(path)


def beside(path: FilePath, ending: str) -> Path:
    """A hidden file that belongs to the file that `path` leads to."""
    real = Path(os.path.realpath(path))
    name = os.fsencode(real.name)
    stem = real.name if len(name) <= _LONGEST_NAME else hashlib.sha256(name).hexdigest()
    return real.parent / f".{stem}.{ending}"


def remove_unfinished(path: FilePath) -> None:
    """Delete what killed processes left behind while they were writing `path`."""
    start = beside(path, "")
    for scratch in start.parent.glob(f"{glob.escape(start.name)}{'[0-9a-f]' * 8}.tmp"):
        scratch.unlink(missing_ok=True)


def _scratch_beside(path: FilePath) -> Path:
    return beside(path, f"{secrets.token_hex(4)}.tmp")


@contextmanager
def _renamed_over(path: FilePath) -> Iterator[IO[bytes]]:
    real, scratch = Path(os.path.realpath(path)), _scratch_beside(path)
    # Until it has the old file's rights, nobody else may open the new one.
    mode = 0o600 if real.exists() else 0o666
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if real.exists():
                _copy_rights(real, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(real)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_rights(old: Path, new: Path) -> None:
    """The group, the owner, the mode and the access lists, as far as this user may set them."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(old, new)


@contextmanager
def _written_through(path: FilePath) -> Iterator[IO[bytes]]:
    # A ZIP archive is written by seeking back, which a file opened to append would ignore.
    with tempfile.TemporaryFile() as whole:
        yield whole
        whole.seek(0)
        for printed in filter(None, (sys.stdout, sys.stderr)):
            printed.flush()
        descriptor = _descriptor(path)
        # Opening a descriptor's file anew would empty it, or write at another position.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            shutil.copyfileobj(whole, stream)


def _descriptor(path: FilePath) -> int | None:
    """The descriptor that `path` names, as /dev/stdout does, or that prints to the same file."""
    link, seen = Path(path).absolute(), set()
    while link not in seen:
        seen.add(link)
        folder = Path(os.path.realpath(link.parent))
        if link.name.isdigit() and str(folder) in ("/dev/fd", f"/proc/{os.getpid()}/fd"):
            return int(link.name)
        link = folder / link.readlink() if os.path.islink(link) else link
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
