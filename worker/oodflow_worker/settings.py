"""What a worker can be told. Each field is a flag and an `OODFLOW_` variable."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from oodflow.inputs.limits import DEFAULT_LIMITS, ImageLimits

Lane = Literal["live", "bulk"]
LANES: tuple[Lane, ...] = ("live", "bulk")


class LimitSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OODFLOW_", env_ignore_empty=True)

    max_image_mb: PositiveFloat = Field(default=DEFAULT_LIMITS.megabytes, description="The largest image file.")
    max_image_megapixels: PositiveFloat = Field(default=DEFAULT_LIMITS.megapixels, description="The largest image.")
    max_frames: PositiveInt = Field(default=DEFAULT_LIMITS.frames, description="The most frames in a video.")

    @property
    def image_limits(self) -> ImageLimits:
        return ImageLimits(self.max_image_mb, self.max_image_megapixels, self.max_frames)


class TaskSettings(LimitSettings):
    """Shared by `serve` and `worker`, since `serve` without Redis runs a worker of its own."""

    store: str = Field(default="~/.local/share/oodflow", description="A folder, or s3://bucket/prefix.")
    redis_url: str | None = Field(default=None, description="The Redis that front ends and workers share.")
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu or cuda:N.")
    stall_seconds: PositiveFloat = Field(
        default=30, description="Scoring that makes no progress for this long is killed. Batches get four times it."
    )
    model_cache_mb: PositiveFloat | None = Field(
        default=None, description="Memory for loaded detectors, in each lane. [default: a quarter of the memory]"
    )
    drain_seconds: PositiveFloat = Field(default=25, description="How long running work may take after SIGTERM.")
    log_format: Literal["auto", "json", "text"] = Field(
        default="auto", description="json, text, or auto: text on a terminal and JSON elsewhere."
    )


class WorkerSettings(TaskSettings):
    lane: Lane | None = Field(default=None, description="Serve only live (score requests) or bulk (batches and fits).")
    metrics_port: int | None = Field(default=None, ge=1, le=65535, description="Serve Prometheus metrics here.")
    metrics_host: str = Field(default="127.0.0.1", description="The address that the metrics port binds.")
