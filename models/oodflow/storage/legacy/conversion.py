"""The steps from each earlier format to today's. Needs no torch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oodflow.signals.kinds import Values
from oodflow.storage.legacy import format_1, format_2
from oodflow.storage.legacy.laws import SurprisesConfig

if TYPE_CHECKING:
    from oodflow.storage.manifest import Manifest


def manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format_version`, which tells what its other files are."""
    return format_2.manifest(format_1.manifest(fields) if fields["format_version"] == 1 else fields)


def calibration_scores(converted: "Manifest", calibration: Values) -> np.ndarray:
    return SurprisesConfig.model_validate(converted.fusion.settings).calibration_scores(calibration)


def weights(converted: "Manifest", stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those that have been converted already pass unchanged. Earlier formats start a name with a space's number."""
    if not any(key[0].isdigit() for key in stored):
        return stored
    return format_2.weights(converted, format_1.weights(stored))
