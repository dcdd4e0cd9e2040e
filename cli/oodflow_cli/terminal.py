"""Progress and notes on standard error, and results on standard output or in a file."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from oodflow import progress
from oodflow.storage.outputs import replacing

_LOG_SECONDS = 10


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class Notes(logging.Handler):
    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def emit(self, record: logging.LogRecord) -> None:
        note(self._prefix + record.getMessage())


def printable(text: str) -> str:
    """A file's name must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


@contextmanager
def showing_progress(bar: bool = True) -> Iterator[progress.Progress]:
    """A bar on a terminal, and a line every few seconds elsewhere."""
    if not (bar and sys.stderr.isatty()):
        yield _Lines()
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.completed}"))
    with Progress(
        *columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        task = display.add_task("starting", total=None)
        yield lambda stage, done, total: display.update(task, description=stage, completed=done, total=total or None)


@contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file


@contextmanager
def writing_bytes(path: Path, *suffixes: str) -> Iterator[BinaryIO]:
    with replacing(path, *suffixes) as partial, partial.open("wb") as file:
        yield file


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._last >= _LOG_SECONDS:
            self._last = time.monotonic()
            note(f"{stage}: {done} of {total}" if total else f"{stage}: {done}")
