"""Walking a tar one member at a time."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, Self

BLOCK = tarfile.BLOCKSIZE
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"X", b"g")
_LONGEST_HEADER = 2**20


class _StrictInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Raise at a damaged header. The standard library takes it for the archive's end, and would lose images."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _LONGEST_HEADER):  # it is read whole
            raise tarfile.ReadError(f"a header claims {self.size} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each member but folders, with its data if it is a regular file. Read that before asking for the next."""
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictInfo, errors="backslashreplace") as archive:
        for info in iter(archive.next, None):
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
            if not info.isdir():
                yield info, archive.extractfile(info) if info.isfile() else None
