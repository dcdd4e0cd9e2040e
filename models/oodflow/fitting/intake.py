"""What a fit says of the images that it was given. Part of the stored format, and free of torch."""

from pydantic import BaseModel, Field

_QUOTED_ERRORS = 5


class Intake(BaseModel):
    """What became of the images that a fit or a calibration was given."""

    given: int = 0
    skipped: int = Field(default=0, description="Files that are not images. They are not among `given`.")
    unreadable: int = 0
    errors: list[str] = Field(default=[], description="The first few unreadable files.")
    sampled: int = 0
    duplicates: int = 0
    repeats: int = Field(default=0, description="Near-copies of the file before.")
    known: int = Field(default=0, description="Left out of a calibration because the models were fitted on them.")
    training: int = 0
    validation: int = 0
    calibration: int = 0

    def count_unreadable(self, name: str, error: Exception) -> None:
        self.unreadable += 1
        self.errors = [*self.errors, f"{name}: {error}"][:_QUOTED_ERRORS]


class StrangeFile(BaseModel):
    filename: str
    score: float
