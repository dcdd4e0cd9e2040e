"""What spaces are called. Apart from the registry because the front end needs it and must not load torch."""

from collections.abc import Sequence

from oodflow.errors import InputError

PIXEL_AE = "pixel-ae"
DINOV2 = "dinov2"
BUILT_IN = (PIXEL_AE, DINOV2)
DEFAULT = (PIXEL_AE, DINOV2)
HUB_PREFIX = "hf:"


def check_spaces(names: Sequence[str] | str | None) -> list[str]:
    """The spaces to fit, each once."""
    chosen = [names] if isinstance(names, str) else list(dict.fromkeys(names or DEFAULT))
    for name in chosen:
        if name not in BUILT_IN and not (name.startswith(HUB_PREFIX) and name != HUB_PREFIX):
            raise InputError(f"unknown space {name!r}: use {', '.join(BUILT_IN)}, hf:ORG/MODEL or hf:FOLDER")
    return chosen
