"""Where pretrained weights come from, and whether they are still the ones that a detector was fitted with."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import huggingface_hub
from torch import nn

from oodflow.encoders import names
from oodflow.encoders.base import Files, Settings
from oodflow.errors import UnavailableError

_MODEL_FILE = re.compile(r"((pre)?processor_)?config\.json|\w[\w.-]*\.safetensors(\.index\.json)?")


class Place(NamedTuple):
    """A folder, or a name on the Hugging Face hub."""

    source: str
    revision: str | None

    def file(self, name: str) -> Path:
        if Path(self.source).is_dir():
            return Path(self.source, name)
        return Path(huggingface_hub.hf_hub_download(self.source, name, revision=self.revision))


@dataclass
class Origin:
    """A model on the hub, in a folder, or among a detector's own files. Loading fills in the revision and the hash."""

    source: str
    folder_form: str = f"{names.HUB}:FOLDER"
    revision: str | None = None
    weights_sha256: str | None = None
    files: Files = field(default_factory=dict)
    """The encoder's. A folder's model is copied into them, since no other machine has that folder."""

    @classmethod
    def of(cls, space: str, on_hub: Callable[[str], str], stored: Settings | None, files: Files) -> Self:
        """`on_hub` gives the hub's name for what follows the space's colon, which may be nothing."""
        kind, source = names.parse(space)
        folder_form = f"{names.HUB if kind == names.DINOV2 else kind}:FOLDER"
        if stored is not None:
            return cls(stored["source"], folder_form, stored["revision"], stored["weights_sha256"], files)
        if not (source and (folder := Path(source).expanduser()).is_dir()):
            return cls(on_hub(source), folder_form, files=files)
        files |= _model_files(folder)
        return cls(str(folder.resolve()), folder_form, files=files)

    def load(self, loader: Callable[[Place], nn.Module]) -> Any:
        try:
            with self._place() as place:
                model = loader(place)
        except Exception as error:  # transformers, diffusers and the hub client share no base class
            raise UnavailableError(
                f"cannot load the model {self.source} ({first_line(error)}). Without the hub, "
                f"fit with --space pixel-ae, or copy the model's files here and use --space {self.folder_form}"
            ) from error
        found = _digest(model)
        if self.weights_sha256 not in (None, found):
            raise UnavailableError(
                f"the weights of {self.source} are not those that this detector was fitted with: "
                "restore them, or fit again"
            )
        self.weights_sha256 = found
        return model

    def model_files(self) -> Files:
        """Of a model that has been loaded, so that the hub's cache has them."""
        return self._own_files() or _model_files(Place(self.source, self.revision).file("config.json").parent)

    def settings(self) -> Settings:
        return {"source": self.source, "revision": self.revision, "weights_sha256": self.weights_sha256}

    def _own_files(self) -> Files:
        return {name: data for name, data in self.files.items() if _MODEL_FILE.fullmatch(name)}

    @contextmanager
    def _place(self) -> Iterator[Place]:
        if own := self._own_files():
            with TemporaryDirectory(prefix="oodflow-") as folder:
                for name, data in own.items():
                    Path(folder, name).write_bytes(data)
                yield Place(folder, None)
            return
        if not Path(self.source).is_dir():
            # The cache names a snapshot's folder for its commit.
            self.revision = Place(self.source, self.revision).file("config.json").parent.name
        yield Place(self.source, self.revision)


def _model_files(folder: Path) -> Files:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if _MODEL_FILE.fullmatch(path.name)}


def _digest(model: nn.Module) -> str:
    """Leaves out names, order and the pooler: transformers renames layers, and invents a pooler that a file lacks."""
    tensors = (tensor for name, tensor in model.named_parameters() if "pooler" not in name)
    digests = sorted(hashlib.sha256(tensor.detach().contiguous().numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
