"""What sets the two recipes of a fit apart, besides their flows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AutoencoderSchedule:
    """How long the pixel autoencoder trains, and when its learning rate is cut."""

    most_epochs: int
    most_images_shown: int | None
    steps_a_check: tuple[int, int] | None
    """The least and the most. Without them the validation error is checked once an epoch."""
    patience: int
    least_gain: float
    stops_early: bool


@dataclass(frozen=True)
class Recipe:
    spaces: tuple[str, ...] | None
    """In place of the preset's."""
    likelihood_only: bool
    """Whether the likelihood is the only signal, so that no patches are searched and no tolerance is learned."""
    uses_every_image: bool
    """Otherwise each encoder limits the size of its training set."""
    full_code: bool
    """Whether the autoencoder's code keeps its full width, however few the images are."""
    autoencoder: AutoencoderSchedule
    most_validation: int
    most_calibration: int
    ways_to_shorten: str


RECIPES = {
    "fast": Recipe(
        spaces=None,
        likelihood_only=False,
        uses_every_image=False,
        full_code=False,
        autoencoder=AutoencoderSchedule(200, 300_000, (20, 200), patience=2, least_gain=0.01, stops_early=True),
        most_validation=1500,
        most_calibration=2500,
        ways_to_shorten="a lower resolution or another preset",
    ),
    "paper": Recipe(
        spaces=("pixel-ae",),
        likelihood_only=True,
        uses_every_image=True,
        full_code=True,
        autoencoder=AutoencoderSchedule(500, None, None, patience=20, least_gain=0.0, stops_early=False),
        # One likelihood can take seconds.
        most_validation=100,
        most_calibration=300,
        ways_to_shorten="fewer epochs, a smaller width or the fast recipe",
    ),
}
