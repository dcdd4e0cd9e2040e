"""Cutting uploaded files into chunks of a few seconds' work, as they arrive."""

from typing import IO

from oodflow.encoders.names import PIXEL_AE, VECTORS
from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.limits import MEGABYTE
from oodflow.inputs.sources.reader import Reader
from oodflow_worker.jobs.records import FORMAT_VERSION, Submission
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import Page, Upload

_CHUNK_BYTES = 32 * MEGABYTE
_LIGHT_CHUNK = 1024


class JobWriter:
    def __init__(self, jobs: JobStore, submission: Submission, reader: Reader, most_images: int, chunk: int) -> None:
        self._jobs = jobs
        self._submission = submission
        self._reader = reader
        self._most_images = most_images
        light = submission.makes_version or submission.spaces in ([PIXEL_AE], [VECTORS])
        self._chunk_size = _LIGHT_CHUNK if light else chunk
        self._waiting: list[Upload] = []
        self._waiting_bytes = 0
        self._last_reel: tuple[MultiFrameReader, str] | None = None
        self.count = 0

    def add(self, name: str, stream: IO[bytes]) -> None:
        """Take an image, an archive or an array file."""
        for item in self._reader.from_upload(name, stream):
            upload = Upload(item.name, page=self._page(*item.place)) if item.place else Upload.of(item)
            self.count += 1
            if self.count > self._most_images:
                raise LimitError(f"over the limit of {self._most_images} images a batch (OODFLOW_MAX_BATCH_IMAGES)")
            self._waiting.append(upload)
            self._waiting_bytes += len(upload.data)
            if len(self._waiting) >= self._chunk_size or self._waiting_bytes >= _CHUNK_BYTES:
                self._flush()

    def add_defects(self, name: str, stream: IO[bytes]) -> None:
        assert self._submission.teach
        first = self.count
        self.add(name, stream)
        self._submission.teach.defects += range(first, self.count)

    def add_mask(self, stream: IO[bytes]) -> None:
        mask = stream.read(self._reader.limits.max_bytes + 1)
        self._reader.limits.check_bytes(len(mask))
        self._jobs.write_mask(self._submission.id, mask)

    def submit(self, idempotency_key: str | None) -> str:
        if not self.count and (self._reader.skipped or not self._submission.teach):
            raise InputError(f"the upload holds no images ({self._reader.skipped} other files were skipped)")
        if self._waiting:
            self._flush()
        self._submission.skipped, self._submission.skipped_files = self._reader.skipped, self._reader.skipped_files
        return self._jobs.submit(self._submission, idempotency_key)

    def abandon(self) -> None:
        self._jobs.remove(self._submission.id)

    def _page(self, reel: MultiFrameReader, number: int) -> Page:
        """The file is stored once, and the workers decode it."""
        if self._last_reel is None or self._last_reel[0] is not reel:
            self._last_reel = reel, self._jobs.write_multiframe(self._submission.id, self.count, reel.file)
            self._submission.format_version = FORMAT_VERSION
        return Page(number=number, stored=self._last_reel[1])

    def _flush(self) -> None:
        self._jobs.write_chunk(self._submission.id, len(self._submission.chunks), self._waiting)
        self._submission.chunks.append(len(self._waiting))
        self._waiting, self._waiting_bytes = [], 0
