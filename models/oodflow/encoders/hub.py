"""Where pretrained weights come from, and whether they are still the ones that a detector was fitted with."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import huggingface_hub
from torch import nn

from oodflow.encoders import names
from oodflow.encoders.base import Settings
from oodflow.errors import UnavailableError


@dataclass
class Origin:
    """A model on the Hugging Face hub or in a folder. Loading fills in the revision and the hash."""

    source: str
    folder_form: str = f"{names.HUB}:FOLDER"
    revision: str | None = None
    weights_sha256: str | None = None

    @classmethod
    def of(cls, space: str, usual_source: str, stored: Settings | None) -> Self:
        kind, source = names.parse(space)
        folder_form = f"{names.HUB if kind == names.DINOV2 else kind}:FOLDER"
        if stored is not None:
            return cls(stored["source"], folder_form, stored["revision"], stored["weights_sha256"])
        folder = Path(source).expanduser()
        return cls(str(folder.resolve()) if source and folder.is_dir() else source or usual_source, folder_form)

    def load(self, loader: Callable[[Self], nn.Module]) -> Any:
        try:
            if not Path(self.source).is_dir():
                # The cache names a snapshot's folder for its commit.
                self.revision = self.file("config.json").parent.name
            model = loader(self)
        except Exception as error:  # transformers, diffusers and the hub client share no base class
            raise UnavailableError(
                f"cannot load the model {self.source} ({_first_line(error)}). Without the hub, "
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

    def file(self, name: str) -> Path:
        if Path(self.source).is_dir():
            return Path(self.source, name)
        return Path(huggingface_hub.hf_hub_download(self.source, name, revision=self.revision))

    def settings(self) -> Settings:
        return {"source": self.source, "revision": self.revision, "weights_sha256": self.weights_sha256}


def _digest(model: nn.Module) -> str:
    """Leaves out names, order and the pooler: transformers renames layers, and invents a pooler that a file lacks."""
    tensors = (tensor for name, tensor in model.named_parameters() if "pooler" not in name)
    digests = sorted(hashlib.sha256(tensor.detach().contiguous().numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
