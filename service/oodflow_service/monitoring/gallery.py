"""Each source's recently flagged images, if the operator has asked for them."""

import uuid
from datetime import UTC, datetime

from oodflow.errors import NotFoundError
from oodflow.inputs.limits import MEGABYTE
from oodflow_service.monitoring.ring_buffers import Rings
from oodflow_service.schemas import Flagged
from oodflow_service.settings import ServiceSettings
from oodflow_worker.messages import Entry, Upload


class Gallery:
    """Detectors are given as `name@version`, and lists start with the newest."""

    def __init__(self, rings: Rings, settings: ServiceSettings) -> None:
        self._rings, self._size, self._bytes = rings, settings.gallery_size, settings.gallery_mb * MEGABYTE

    def record(self, detector: str, source: str, scored: list[tuple[Upload, Entry]]) -> None:
        records, files = [], []
        for upload, entry in [each for each in scored if each[1].thumbnail][-self._size :]:
            own = {"time": datetime.now(UTC), "id": uuid.uuid4().hex, "thumbnail": entry.thumbnail, "source": source}
            records.append((flagged := Flagged(**entry.result | own)).model_dump_json().encode())
            if not upload.page and len(upload.data) <= self._bytes:
                files.append(flagged.id.encode() + upload.data)
        if records:
            self._rings.add(f"gallery:{detector}", source, records, self._size)
        if files:  # a source's files are of much the same size
            room = max(1, int(self._bytes / max(map(len, files))))
            self._rings.add(f"originals:{detector}", source, files[-room:], min(room, self._size))

    def of(self, detector: str, source: str) -> list[Flagged]:
        records = self._rings.read(f"gallery:{detector}", source)[::-1][: self._size]
        return list(map(Flagged.model_validate_json, records))

    def of_all(self, detector: str) -> list[Flagged]:
        found = (each for source in self._rings.names(f"gallery:{detector}") for each in self.of(detector, source))
        return sorted(found, key=lambda each: each.time, reverse=True)[: self._size]

    def original(self, detector: str, source: str, id: str) -> Upload:
        names = {each.id: each.filename for each in self.of(detector, source)}
        for record in self._rings.read(f"originals:{detector}", source) if id in names else ():
            if record.startswith(id.encode()):
                return Upload(names[id], record[len(id) :])
        raise NotFoundError(
            "only a small picture of this image is left: whole files are kept up to OODFLOW_GALLERY_MB, "
            "and never for the frames of an uploaded video or stack"
        )
