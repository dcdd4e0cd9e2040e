"""Storing a job's uploaded files as they arrive, in chunks of a few seconds' work."""

from typing import IO

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.limits import MEGABYTE
from oodflow.space_names import PIXEL_AE, VECTORS
from oodflow_service.bodies.uploads import DEFECT, MASK, MASKS, Sent
from oodflow_service.parsing.messages import ParseRequest
from oodflow_service.parsing.pool import ParserError, ParserPool
from oodflow_service.settings import ServiceSettings
from oodflow_worker.jobs.records import Submission, Uploaded
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import Page, Upload

_CHUNK_BYTES = 32 * MEGABYTE
_LIGHT_CHUNK = 1024
_SKIPPED_A_FILE = 1000
_NAMED_UPLOADS = 5


def most_bytes(settings: ServiceSettings) -> tuple[float, str]:
    """The size limit of a job's upload, and what to say past it."""
    too_large = f"over the limit of {settings.max_batch_gb:g} GB a batch, with archives expanded (OODFLOW_MAX_BATCH_GB)"
    return settings.max_batch_gb * 2**30, too_large


class JobWriter:
    def __init__(
        self,
        jobs: JobStore,
        parsers: ParserPool,
        settings: ServiceSettings,
        submission: Submission,
        sampling: FrameSampling,
    ) -> None:
        self._jobs = jobs
        self._parsers = parsers
        self._settings = settings
        self._submission = submission
        self._sampling = sampling
        self._budget, self._over_budget = most_bytes(settings)
        light = submission.makes_version or submission.spaces in ([PIXEL_AE], [VECTORS])
        self._chunk_size = _LIGHT_CHUNK if light else settings.chunk_images
        self._uploaded = Uploaded(names=[], files=0)
        self._count = 0
        self._waiting: list[Upload] = []
        self._waiting_bytes = 0
        self._waiting_skipped: list[str] = []
        self._multiframe_path: str | None = None

    def add(self, sent: Sent, stream: IO[bytes]) -> None:
        """Take one uploaded file: an image, a video, an archive, an array or a fit's mask."""
        if sent.field == MASK:
            self._add_mask(stream)
            return
        self._note_upload(sent.name)
        first = self._count
        self._parse(sent.name, stream)
        lesson = self._submission.teach
        if lesson and sent.field == DEFECT:
            lesson.defects += range(first, self._count)
        if lesson and sent.field == MASKS:
            lesson.masks = [*(lesson.masks or ()), *range(first, self._count)]

    def submit(self, idempotency_key: str | None) -> str:
        """Make the job exist. Returns its id, or that of a job which took the key first."""
        skipped = self._submission.skipped
        if not self._count and (skipped or not self._submission.teach):
            raise InputError(f"the upload holds no images ({skipped} other files were skipped)")
        self._write_chunk()
        self._write_skipped()
        self._submission.uploaded = self._uploaded
        return self._jobs.submit(self._submission, idempotency_key)

    def abandon(self) -> None:
        self._jobs.remove(self._submission.id)

    def open_multiframe(self, file: IO[bytes]) -> None:
        """The file is stored once, and the workers decode it."""
        self._multiframe_path = self._jobs.write_multiframe(self._submission.id, self._count, file)

    def add_images(self, uploads: list[Upload]) -> None:
        most = self._settings.max_batch_images
        for upload in uploads:
            self._count += 1
            if self._count > most:
                raise LimitError(f"over the limit of {most} images a batch (OODFLOW_MAX_BATCH_IMAGES)")
            page = upload.page and Page(number=upload.page.number, stored=self._multiframe_path)
            self._waiting.append(upload._replace(page=page))
            self._waiting_bytes += len(upload.data)
            if len(self._waiting) >= self._chunk_size or self._waiting_bytes >= _CHUNK_BYTES:
                self._write_chunk()

    def add_skipped(self, names: list[str]) -> None:
        """The submission lists the first few. The rest go into files of their own."""
        listed = self._submission.skipped_files
        room = _SKIPPED_A_FILE - len(listed)
        listed += names[:room]
        self._waiting_skipped += names[room:]
        self._submission.skipped += len(names)
        if len(self._waiting_skipped) >= _SKIPPED_A_FILE:
            self._write_skipped()

    def _parse(self, name: str, stream: IO[bytes]) -> None:
        request = ParseRequest(
            name=name,
            limits=self._settings.image_limits,
            sampling=self._sampling,
            vectors=VECTORS in self._submission.spaces,
            budget=self._budget,
            over_budget=self._over_budget,
            folder_rules=True,
        )
        try:
            self._budget = self._parsers.parse(request, stream, self)
        except ParserError as error:
            stream.seek(0)
            if not filetypes.is_picture(stream.read(filetypes.HEAD_BYTES)):  # an archive may have more in it
                raise type(error)(f"{name}: {error}") from None
            self.add_images([Upload.failed(name, error)])

    def _add_mask(self, stream: IO[bytes]) -> None:
        limits = self._settings.image_limits
        mask = stream.read(limits.max_bytes + 1)
        limits.check_bytes(len(mask))
        self._jobs.write_mask(self._submission.id, mask)

    def _note_upload(self, name: str) -> None:
        top = name.lstrip("/").partition("/")[0]
        self._uploaded.files += 1
        if top not in self._uploaded.names and len(self._uploaded.names) < _NAMED_UPLOADS:
            self._uploaded.names.append(top)

    def _write_chunk(self) -> None:
        if self._waiting:
            self._jobs.write_chunk(self._submission.id, len(self._submission.chunks), self._waiting)
            self._submission.chunks.append(len(self._waiting))
        self._waiting = []
        self._waiting_bytes = 0

    def _write_skipped(self) -> None:
        if self._waiting_skipped:
            self._jobs.write_skipped(self._submission.id, self._submission.skipped, self._waiting_skipped)
        self._waiting_skipped = []
