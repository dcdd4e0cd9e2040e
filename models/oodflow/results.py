"""What scoring one image gives: the same fields in Python, over HTTP and in JSON Lines."""

from dataclasses import make_dataclass
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field


class _Fields(BaseModel):
    """pandas makes a column of each field of a dataclass that is no list, but takes a model for a row of pairs."""

    ndim: ClassVar[int] = 0

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.__dataclass_fields__ = make_dataclass(cls.__name__, [*cls.model_fields]).__dataclass_fields__  # type: ignore[attr-defined]


class SpaceResult(_Fields):
    log_likelihood: float = Field(description="Of the image's features under the space's flow, in nats.")
    percentile: float = Field(description="The percentage of normal images with a lower likelihood.")
    z_score: float = Field(description="Deviations from the normal images' mean likelihood.")


class Reason(_Fields):
    signal: str
    surprise: float = Field(description="-log of the share of normal images that this signal finds stranger.")
    measurement: str = Field(description="What the text quotes: a measurement such as `detail`, or the signal itself.")
    direction: Literal["lower", "higher"]
    text: str


class Region(_Fields):
    box: tuple[int, int, int, int] = Field(description="x, y, width and height, in pixels of the upright original.")
    score: float = Field(description="The heat map's peak within it.")


class Heatmap(_Fields):
    signal: str
    values: list[list[float]] = Field(
        description="Rows of cells over the whole upright image. An image that passes has no cell above 1."
    )


class Result(_Fields):
    """An image that could not be read has only `filename` and `error`, and perhaps `time`."""

    filename: str
    time: float | None = Field(None, description="Of a video's frame, in seconds from the first.")
    ood: bool | None = Field(None, description="Whether `p_value` is at most alpha.")
    p_value: float | None = Field(None, description="The share of normal images that are at least as strange.")
    score: float | None = Field(None, description="Rises with strangeness, also after `p_value` has hit its floor.")
    spaces: dict[str, SpaceResult] | None = None
    regions: list[Region] | None = Field(
        None, description="The strongest first. Empty unless the image is flagged for something local."
    )
    reason: str | None = Field(None, description="Of a flagged image: the text of the first of its reasons.")
    reasons: list[Reason] | None = None
    heatmap: Heatmap | None = None
    local_rank: int | None = Field(
        None,
        description="In how many directions normal images vary near this one. From a `pcf` detector's first space.",
    )
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The result as it travels in JSON: fields without a value are left out."""
        return self.model_dump(mode="json", exclude_none=True)
