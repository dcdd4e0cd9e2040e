"""Turning the uploads of a task into the library's items."""

import io
from collections.abc import Iterable, Iterator

from oodflow.errors import InputError, LimitError
from oodflow.inputs.decode import open_multiframe
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.sources import frame_iterator
from oodflow.storage.files import Files
from oodflow_worker.messages import Page, Upload


class Unpacker:
    """Keeps the last video or stack open, since the next task probably goes on with it."""

    def __init__(self, store: str, limits: ImageLimits) -> None:
        self._files = Files(store)
        self._limits = limits
        self._last: tuple[str | bytes, MultiFrameReader] | None = None

    def items(self, uploads: Iterable[Upload]) -> Iterator[Item]:
        for name, data, error, too_large, page in uploads:
            if error:
                yield Item.broken(name, (LimitError if too_large else InputError)(error))
            else:
                yield self._page(name, data, page) if page else Item.holding(name, data)

    def close(self) -> None:
        """A file that is held open keeps its room on the disk, even once its job has removed it."""
        if self._last:
            self._last[1].file.close()
        self._last = None

    def _page(self, name: str, data: bytes, page: Page) -> Item:
        try:
            if self._last is None or self._last[0] != (page.stored or data):
                self.close()
                file = self._files.open(page.stored) if page.stored else io.BytesIO(data)
                self._last = page.stored or data, open_multiframe(file, self._limits)
        except InputError as error:
            return Item.broken(name, error)
        except FileNotFoundError:
            pass
        if self._last is None or page.number >= len(self._last[1]):
            return Item.broken(name, InputError("its copy in the store is damaged: submit it again"))
        return frame_iterator.item(name, self._last[1], page.number)
