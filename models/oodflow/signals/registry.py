"""The signals that a new detector may use. Each one decides which of a detector's spaces it suits."""

from oodflow.signals.arrangement import Arrangement
from oodflow.signals.base import Signal
from oodflow.signals.blank import Blank
from oodflow.signals.count import Count
from oodflow.signals.likelihood import Likelihood
from oodflow.signals.neighbours import Neighbours
from oodflow.signals.palette import Palette
from oodflow.signals.patch_search import PatchSearch
from oodflow.signals.profile import Profile
from oodflow.signals.seams import Seams

SIGNALS: dict[str, type[Signal]] = {
    "patches": PatchSearch,
    "likelihood": Likelihood,
    "neighbours": Neighbours,
    "count": Count,
    "profile": Profile,
    "palette": Palette,
    "seams": Seams,
    "blank": Blank,
    "arrangement": Arrangement,
}
"""By the name under which each is stored."""
