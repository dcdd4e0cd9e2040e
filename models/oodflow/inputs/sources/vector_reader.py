"""Files and folders as a stream of vectors."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO

from oodflow.errors import InputError
from oodflow.inputs.formats import vectors
from oodflow.inputs.items import Item
from oodflow.inputs.sources import stacks, zips
from oodflow.inputs.sources.reader import Opener, Reader, naming, peek


class VectorReader(Reader):
    def from_stream(self, name: str, stream: IO[bytes], reopen: Opener | None = None) -> Iterator[Item]:
        with naming(name):
            if peek(stream, len(vectors.MAGIC)) == vectors.MAGIC:  # a row that a command has cut out already
                yield from super().from_stream(name, stream, reopen)
                return
            if peek(stream, 4).startswith(zips.ZIP_MAGIC):
                stream = _array_in(stream)
            elif peek(stream, len(stacks.NPY_MAGIC)) != stacks.NPY_MAGIC:
                raise InputError("the vectors space takes an N x D array: save it with numpy.save")
            yield from stacks.read_vectors(name, stream, self._spend)

    def _member(self, name: str, size: Callable[[], int], opener: Opener, lasting: bool = False) -> Iterator[Item]:
        if not name.lower().endswith((".npy", ".npz")):
            self._skip(name)
            return
        try:
            with opener() as stream:
                yield from self.from_stream(name, stream)
        except InputError as error:
            yield Item.broken(name, error)


def _array_in(stream: IO[bytes]) -> IO[bytes]:
    archive = zips.Zip(stream)
    arrays = {name.removesuffix(".npy"): info for name, info in islice(archive.members(), 100)}
    if len(arrays) != 1 and "vectors" not in arrays:
        raise InputError(f"no array is called 'vectors' (found: {', '.join(arrays)}): use numpy.save for one of them")
    return archive.open(arrays.get("vectors") or next(iter(arrays.values())))
