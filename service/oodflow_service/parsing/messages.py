"""What passes between a front end and its parser processes."""

from pydantic import BaseModel, ConfigDict, Field

from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.limits import MEGABYTE, ImageLimits
from oodflow_worker.messages import Images, Problem

PIECE_BYTES = 8 * MEGABYTE


class ParseRequest(BaseModel):
    """The file follows it: as one message, or with `by_descriptor` as an open file."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    limits: ImageLimits
    sampling: FrameSampling
    vectors: bool
    budget: float
    """The bytes that the file may expand to."""
    over_budget: str
    most_images: int | None = None
    """Reading stops after this many."""
    folder_rules: bool = False
    """Whether a name with a slash is a folder's file, which is skipped unless it is a picture."""
    memory_bytes: int = 0
    by_descriptor: bool = False


class ParseReply(Images):
    """The next few images of the file. Replies go on until one has `budget_left` or a `problem`."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    skipped: list[str] = Field(default_factory=list)
    opens_own_file: bool = False
    """The pages in later replies are those of the request's file."""
    opens_bytes: int = 0
    """The pages in later replies are those of a file of this size, which follows in pieces."""
    budget_left: float | None = None
    problem: Problem | None = None
    out_of_memory: bool = False
