"""What may leave the machine: images, videos and arrays, and no DICOM header unless the caller allows it."""

import gzip
import io
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

from oodflow_client import archives, filetypes
from oodflow_client.archives import Member
from oodflow_client.errors import ClientError
from oodflow_client.files import DiskFile, File

Anonymiser = Callable[[IO[bytes]], bytes]
"""Takes an open DICOM file, and gives the bytes to send in its place."""

_STAND_IN = b"This file is not an image, so its content was not sent."
"""For a file that the caller named. It keeps its place among the results, where the server says that it is no image."""
_NPZ_KEYS = ("images.npy", "vectors.npy")
_NAMED_SKIPS = 3

log = logging.getLogger("oodflow_client")


@dataclass(frozen=True)
class UploadFilter:
    send_dicom_headers: bool = False
    anonymise_dicom: Anonymiser | None = None

    def apply(self, files: Iterable[File], vectors: bool = False) -> Iterator[File]:
        """The files as they may be sent. A folder gives its images, or its arrays for a detector of `vectors`."""
        skipped: list[str] = []
        sent = 0
        for file in files:
            content = self._content(file, vectors, skipped)
            if content is not None:
                sent += 1
                yield file._replace(content=content)
        if not skipped:
            return
        examples = ", ".join(skipped[:_NAMED_SKIPS]) + (", ..." if len(skipped) > _NAMED_SKIPS else "")
        if not sent:
            raise ClientError(f"the input holds no {'arrays' if vectors else 'images'}, only other files: {examples}")
        log.info("Other files are not sent (%d): %s", len(skipped), examples)

    def _content(self, file: File, vectors: bool, skipped: list[str]) -> bytes | DiskFile | None:
        head = file.read(filetypes.HEAD_BYTES)
        if file.in_folder:
            wanted = filetypes.is_named_as_array(file.name) if vectors else filetypes.is_image(file.name, head)
            if not wanted:
                skipped.append(file.name)
                return None
        try:
            if filetypes.is_gzip(head):
                with file.open() as stream:
                    head = gzip.GzipFile(fileobj=stream).read(filetypes.HEAD_BYTES)
            if filetypes.is_zip(head) or filetypes.is_tar(head):
                # A server unpacks no archive that lies in a folder, though an .npz is one.
                return _STAND_IN if file.in_folder and not vectors else self._archive(file, skipped)
        except archives.DAMAGE as error:
            if file.in_folder:
                return _STAND_IN
            raise ClientError(f"{file.name} cannot be read, or is truncated or damaged: {error}") from error
        if self._has_private_header(file.name, head):
            copy = DiskFile.temporary()  # a fit may have more of these than the memory holds
            copy.path.write_bytes(self._anonymised(file.name, file.open))
            return copy
        if not head or filetypes.is_image(file.name, head) or filetypes.is_array(head):
            return file.content
        return _STAND_IN

    def _archive(self, archive: File, skipped: list[str]) -> bytes | DiskFile | None:
        """The archive itself if all of it may be sent, or else a copy of what may."""
        names = [member.name for member in archives.members(archive)]
        if names and all(name.endswith(".npy") for name in names):
            return _npz(archive, names)
        kept = set()
        private = False
        for position, member in enumerate(archives.members(archive)):
            head = _image_head(member)
            if head is None:
                skipped.append(f"{archive.name}/{member.name}")
                continue
            kept.add(position)
            private = private or self._has_private_header(member.name, head)
        if not kept:
            return None
        if len(kept) == len(names) and not private:
            return archive.content
        members = (member for position, member in enumerate(archives.members(archive)) if position in kept)
        return archives.write_zip(self._without_header(archive.name, member) for member in members)

    def _without_header(self, archive: str, member: Member) -> Member:
        if not self._has_private_header(member.name, member.head()):
            return member
        data = self._anonymised(f"{archive}/{member.name}", member.open)
        return Member(member.name, partial(io.BytesIO, data))

    def _has_private_header(self, name: str, head: bytes) -> bool:
        return not self.send_dicom_headers and filetypes.is_dicom(name, head)

    def _anonymised(self, name: str, opener: Callable[[], IO[bytes]]) -> bytes:
        if self.anonymise_dicom is None:
            raise ClientError(
                f"{name} is a DICOM file, whose header may name a patient, and this client cannot strip it. Use the "
                "oodflow command, which can, or give the client anonymise_dicom=FUNCTION or send_dicom_headers=True"
            )
        with opener() as stream:
            return self.anonymise_dicom(stream)


def _image_head(member: Member) -> bytes | None:
    """The first bytes of a member that is an image. One that is named like an image must be readable."""
    if filetypes.is_hidden(member.name):
        return None
    try:
        head = member.head()
    except archives.DAMAGE:
        if filetypes.is_image(member.name, b""):
            raise
        return None
    return head if filetypes.is_image(member.name, head) else None


def _npz(archive: File, names: list[str]) -> bytes | DiskFile:
    """An .npz without the arrays, such as labels, that a server would not read."""
    if len(names) == 1:
        return archive.content
    if not any(name in _NPZ_KEYS for name in names):
        found = ", ".join(name.removesuffix(".npy") for name in names)
        raise ClientError(f"{archive.name}: no array is called 'images' or 'vectors' (found: {found})")
    return archives.write_zip(member for member in archives.members(archive) if member.name in _NPZ_KEYS)
