"""The settings that a version was fitted with, for the page's Fit and Versions. It is no public interface."""

from typing import Any

from fastapi import APIRouter

from oodflow.config import FitConfig, ToleranceName
from oodflow.fitting import presets
from oodflow.fitting.tolerance import Tolerance
from oodflow.options import options_of
from oodflow.storage.legacy import PREFIX
from oodflow.storage.manifest import Manifest
from oodflow_service.state import State

router = APIRouter(include_in_schema=False)


@router.get("/page/detectors/{detector}/settings")
def fit_settings(detector: str, state: State) -> dict[str, Any]:
    """`options` has the query parameters that would fit it again. The region and mask are for images of `size`."""
    opened = state.store.open(detector)
    manifest = opened.record.manifest
    return {
        "name": opened.name,
        "version": opened.version,
        "options": _options(manifest, pictures=bool(state.store.album(opened))),
        "size": manifest.view.size,
        "roi": manifest.view.roi,
        "mask": manifest.view.mask,
        "taught": bool(manifest.lessons),
    }


def _options(manifest: Manifest, pictures: bool) -> dict[str, Any]:
    """Those that differ from their defaults, as far as the manifest shows them."""
    flows = {part.settings["flow"]["kind"] for part in manifest.scorers if "flow" in part.settings}
    plain = FitConfig(preset=manifest.preset) if manifest.preset else FitConfig(spaces=tuple(manifest.space_names))
    window = manifest.view.window
    values = {
        "preset": manifest.preset,
        "spaces": None if manifest.preset else manifest.space_names,
        "resolution": _chosen_resolution(manifest, plain),
        "tolerance": _tolerance_name(manifest, plain),
        "window": window and f"{window.low},{window.high}",
        "recipe": "paper" if "paper" in flows else None,
        "density": "pcf" if "pcf" in flows else None,
        "precision": manifest.precision,
        "alpha": manifest.chosen_alpha,
        "pictures": pictures,
    }
    return {
        option.alias or option.name: values[option.name]
        for option in options_of(FitConfig)
        if values.get(option.name) not in (None, option.default)
    }


def _chosen_resolution(manifest: Manifest, plain: FitConfig) -> int | None:
    """None if the fit would choose the same by itself, since another region or camera should then get its own."""
    automatic = presets.with_resolution(manifest.view, plain).resolution
    return None if manifest.view.resolution == automatic else manifest.view.resolution


def _tolerance_name(manifest: Manifest, plain: FitConfig) -> ToleranceName:
    """A version without a tolerance has chosen so only if it could have had one."""
    if manifest.tolerance:
        wide = [Tolerance.named("wide", deep) for deep in (False, True)]
        return "wide" if manifest.tolerance in wide else "normal"
    from_an_earlier_release = manifest.fusion.type.startswith(PREFIX)
    was_possible = presets.tolerance(plain, manifest.view, deep=False) and not from_an_earlier_release
    return "none" if was_possible else "normal"
