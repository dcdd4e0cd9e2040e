"""What a fit or a lesson says of the images that it was given. Part of the stored format, and free of torch."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

_QUOTED = 5


class StrangeFile(BaseModel):
    filename: str
    score: float


class Product(BaseModel):
    """One of several products or views in a folder. Each is judged against its own kind."""

    count: int
    examples: list[str]


class PlantedFlaws(BaseModel):
    """Spots of one size that the fit planted on held-out images, and how many it caught at its default alpha."""

    width: int = Field(description="In pixels of a usual image.")
    planted: int
    caught: int


class DatasetSummary(BaseModel):
    """What became of the images that a fit or a calibration was given."""

    given: int = 0
    skipped: int = Field(default=0, description="Files that are not images. They are not among `given`.")
    unreadable: int = 0
    errors: list[str] = Field(default=[], description="The first few unreadable files.")
    sampled: int = 0
    other_shapes: int = Field(default=0, description="Left out because the region or mask is for another shape.")
    duplicates: int = 0
    repeats: int = Field(
        default=0, description="Copies of another image: mirrored, recompressed, brightened and so on."
    )
    copies: list[tuple[str, str]] = Field(default=[], description="The first few, each with the image that was kept.")
    known: int = Field(default=0, description="Left out of a calibration because the models were fitted on them.")
    training: int = Field(default=0, description="Of the fit that made the models, also after a calibration.")
    validation: int = 0
    calibration: int = 0
    independent: int | None = Field(default=None, description="Of a video: what its calibration frames are worth.")
    folds: int = Field(default=0, description="If not 0, each image took its turn in all three of the above.")
    suspects: list[str] = Field(default=[], description="Images whose strangest patches were not taken as normal.")
    highest: list[StrangeFile] = Field(default=[], description="The calibration images that set the threshold.")
    capped: list[str] = Field(default=[], description="Those that lay too far beyond the others to count in full.")
    products: list[Product] = Field(default=[], description="Empty if the images show one.")
    planted: list[PlantedFlaws] = []
    usual_move: tuple[float, float] = Field(
        default=(0.07, 0.07), description="How far normal images lie off centre, as shares of the width and the height."
    )
    warnings: list[str] = []

    def count_unreadable(self, name: str, error: Exception) -> None:
        self.unreadable += 1
        self.errors = [*self.errors, f"{name}: {error}"][:_QUOTED]

    def count_copy(self, name: str, kept: str) -> None:
        self.repeats += 1
        self.copies = [*self.copies, (name, kept)][:_QUOTED]

    def left_out(self) -> dict[str, int]:
        """These and the images that were used add up to `given`."""
        counts = {
            "unreadable": self.unreadable,
            "beyond the sample": self.given - self.unreadable - self.known - self.sampled,
            "of another shape": self.other_shapes,
            "duplicates": self.duplicates,
            "copies of the same scene": self.repeats,
            "already fitted on": self.known,
        }
        return {why: count for why, count in counts.items() if count}


class HeldOutCheck(BaseModel):
    """Known defects before and after a lesson, at one alpha, each scored by a function that never saw it."""

    defects: int
    alpha: float
    caught_before: int
    caught_after: int
    auroc_before: float
    auroc_after: float


class Counted(BaseModel):
    files: list[str]
    hashes: list[int] = Field(default=[], description="Of their frames, so that an evaluation can leave them out.")
    flagged_before: int
    flagged_after: int
    p_values_before: list[float] = Field(default=[], description="Of each file, to count them at another alpha.")
    p_values_after: list[float] = []


class Lesson(BaseModel):
    """One call of `teach`. The counts are of the images that it was given, at the default alpha of the time."""

    taught: datetime = Field(default_factory=lambda: datetime.now(UTC))
    based_on: str | None = Field(default=None, description="The version that was taught, if it was a stored one.")
    fine: Counted
    defect: Counted
    alpha_before: float
    alpha: float
    catch: float | None = Field(default=None, description="The share of known defects that `alpha` was chosen for.")
    expected_catch: float | None = Field(
        default=None, description="The share of all known defects that is caught when each is left out of the lesson."
    )
    held_out: HeldOutCheck | None = None
    other_day: bool = Field(
        default=False, description="Whether the defects differ in light, colour or focus, so that only patches learned."
    )
    kinds: dict[str, int] = Field(default={}, description="How many of its defects were of each named kind.")
    masks: int = Field(default=0, description="How many of its defects were marked by a mask.")
    threshold: float | None = None
    min_size: int | None = None
    objection: str | None = Field(default=None, description="Why this version does not become current by itself.")
