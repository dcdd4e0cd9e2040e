"""An acceptance test in words, the same on the command line and in the report."""

from oodflow.evaluation.acceptance import Requirement
from oodflow.evaluation.rates import Rate

OUTCOMES = {"met": "Met", "not_met": "Not met", "too_few": "Too few images to tell"}


def percent(share: float) -> str:
    """A share in percent, with a second decimal near 0% and 100%, where targets lie."""
    decimals = 2 if 0 < min(share, 1 - share) < 0.02 else 1
    return f"{share:.{decimals}%}".replace(".0%", "%").replace(".00%", "%")


def count_of(rate: Rate) -> str:
    return f"{rate.flagged:,} of {rate.count:,}"


def interval_of(rate: Rate) -> str:
    low, high = rate.interval
    return f"{percent(low)} to {percent(high)}"


def finding(requirement: Requirement) -> str:
    """The outcome, with how sure it is or what would settle it."""
    if requirement.outcome == "met":
        return "Met"
    if requirement.outcome == "not_met":
        return "Not met" if requirement.certain else "Not met, though with so few images this may be chance"
    if requirement.more_images is None:
        return "Cannot be proved, since the rate lies on its target"
    return f"Too few images to tell: about {requirement.more_images:,} more are needed"
