"""Files that a user has named, outside any store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oodflow.errors import InputError


@contextmanager
def replacing(path: Path, *suffixes: str) -> Iterator[Path]:
    """Where to write a user's file, which is replaced only by a whole result. `suffixes` are those allowed."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: end its name with {' or '.join(suffixes)}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: name a file in a folder that exists")
    in_place = path.is_symlink() or (path.exists() and not path.is_file())  # such as /dev/stdout
    partial = path if in_place else path.with_name(f".{path.name}.partial")
    try:
        yield partial
        if not in_place:
            partial.replace(path)
    finally:
        if not in_place:
            partial.unlink(missing_ok=True)
