"""Walking a folder in sorted order, with links followed."""

import os
from collections.abc import Callable, Iterator

from oodflow.inputs.formats import filetypes


def walk(
    folder: str, skip: Callable[[str], None], ancestors: tuple[str, ...] = ()
) -> Iterator[tuple[str, OSError | None]]:
    """Each file's path, and with its error each folder that cannot be listed. `skip` is told of hidden names."""
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        skip(folder)
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        yield folder, error
        return
    for name in names:
        path = os.path.join(folder, name)
        if filetypes.is_hidden(name):
            skip(path)
        elif os.path.isdir(path):
            yield from walk(path, skip, (*ancestors, real))
        else:
            yield path, None
