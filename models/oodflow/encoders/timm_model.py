"""What one of timm's classifiers gives to its own last layer."""

import difflib
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from oodflow.encoders.backbone import BackboneEncoder, Tokens
from oodflow.encoders.features import Features
from oodflow.encoders.pretrained import Normaliser, unit
from oodflow.errors import InputError


class TimmEncoder(BackboneEncoder):
    has_patches = False

    def on_hub(self, source: str) -> str:
        """From a name as `timm.create_model` takes it, with or without its tag, or from `ORG/MODEL`."""
        import timm

        if "/" in source:
            return source.removeprefix("hf-hub:").removeprefix("hf_hub:")
        known = timm.list_pretrained()
        if not any(source in (name, name.partition(".")[0]) for name in known):
            nearest = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(source, known, 1))
            raise InputError(f"timm has no pretrained model called {source!r}{nearest}")
        config: Any = timm.get_pretrained_cfg(source)
        return str(config.hf_hub_id)

    def wrapped(self, model: Any, normaliser: Normaliser) -> Tokens:
        return _Pooled(model, normaliser)

    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        return Features(unit(outputs[0]))


class _Pooled(Tokens):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each architecture pools in its own way, so timm does it."""
        pooled = self.model(self.normaliser(pixels), do_pooling=True).pooler_output
        return pooled, pooled[:, None, None]
