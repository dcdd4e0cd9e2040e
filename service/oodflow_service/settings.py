"""What a front end can be told. Each field is a flag and an `OODFLOW_` variable."""

import base64
import ipaddress
from contextlib import suppress

from pydantic import Field, HttpUrl, PositiveFloat, PositiveInt

from oodflow.errors import InputError
from oodflow_worker.settings import TaskSettings

_LEAST_KEY_BYTES = 24


class ServiceSettings(TaskSettings):
    host: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8000, ge=1, le=65535, description="The port to listen on.")
    api_key: str | None = Field(default=None, repr=False, description="Require this bearer token.")
    admin_key: str | None = Field(
        default=None, repr=False, description="The token for fitting, promoting and deleting."
    )
    allow_no_key: bool = Field(default=False, description="Serve any address and host name without an API key.")
    allow_persistent_redis: bool = Field(
        default=False, description="Use a Redis that may write to a disk, though live images pass through it."
    )
    max_request_images: PositiveInt = Field(default=256, description="The most images in a score request.")
    max_request_mb: PositiveFloat = Field(default=1024, description="The largest score request.")
    max_batch_gb: PositiveFloat = Field(default=10, description="The largest batch, with archives expanded.")
    max_batch_images: PositiveInt = Field(default=5_000_000, description="The most images in a batch.")
    max_parser_mb: PositiveFloat = Field(
        default=768, description="Memory for opening an uploaded file, besides three times its size."
    )
    max_waiting_requests: PositiveInt = Field(default=512, description="The most score requests in progress.")
    max_unfinished_jobs: PositiveInt = Field(default=100, description="The most jobs queued or running.")
    max_wait_seconds: PositiveFloat = Field(
        default=1.5, description="A score request that would wait longer for its turn is refused at once."
    )
    min_upload_kbps: PositiveFloat = Field(default=8, description="A slower upload is dropped. In KB a second.")
    chunk_images: PositiveInt = Field(
        default=32, description="The images in each step of a batch. Workers with GPUs need about 512."
    )
    request_seconds: PositiveFloat = Field(default=120, description="How long a score request waits for a worker.")
    retention_hours: PositiveFloat = Field(default=168, description="How long a job is kept after it ends.")
    database_url: str | None = Field(
        default=None,
        repr=False,
        description="Where the history goes: postgresql://... or sqlite:////PATH. The default is a file in the store.",
    )
    history_days: PositiveFloat = Field(default=90, description="How long results and events are kept.")
    history_gb: PositiveFloat = Field(default=10, description="Beyond this size, the oldest results are deleted.")
    max_unwritten_results: PositiveInt = Field(
        default=50_000, description="The most results that wait in memory while the database is away."
    )
    max_sources: PositiveInt = Field(default=64, description="The most sources that are told apart, for each detector.")
    drift_hours: PositiveFloat = Field(default=24, description="A drift window that is idle this long is forgotten.")
    gallery_size: int = Field(
        default=0, ge=0, le=1000, description="Keep this many flagged live images of each source."
    )
    gallery_mb: float = Field(
        default=16, ge=0, description="Of those, keep whole files up to this much a source, to review and teach from."
    )
    webhook_url: HttpUrl | None = Field(default=None, repr=False, description="Post events to this receiver.")
    webhook_secret: str | None = Field(default=None, repr=False, description="Signs them: whsec_ and then base64.")
    webhook_events: str = Field(
        default="flagged,event,drift,job",
        pattern=r"^(flagged|event|drift|job)(, *(flagged|event|drift|job))*$",
        description="The kinds of event to post, and to publish to MQTT.",
    )
    webhook_queue_size: PositiveInt = Field(default=10_000, description="The most events that wait for a receiver.")
    mqtt_url: str | None = Field(
        default=None, repr=False, description="Publish events to this broker: mqtt[s]://USER:PASSWORD@HOST:PORT/PREFIX."
    )
    mqtt_verdicts: bool = Field(default=False, description="Publish every live verdict there too.")

    @property
    def wanted_events(self) -> set[str]:
        return {kind.strip() for kind in self.webhook_events.split(",")}

    @property
    def webhook_key(self) -> bytes:
        """Empty unless the secret is sound."""
        with suppress(ValueError):
            key = base64.b64decode((self.webhook_secret or "").removeprefix("whsec_"), validate=True)
            return key if len(key) >= _LEAST_KEY_BYTES else b""
        return b""

    def check_access(self) -> None:
        if self.webhook_url and not self.webhook_key:
            raise InputError(
                f"a webhook needs OODFLOW_WEBHOOK_SECRET, as whsec_ and at least {_LEAST_KEY_BYTES} random bytes in "
                'base64: echo "whsec_$(openssl rand -base64 32)"'
            )
        if self.mqtt_verdicts and not self.mqtt_url:
            raise InputError("--mqtt-verdicts needs a broker: give --mqtt-url too")
        if not (self.api_key or self.allow_no_key or is_loopback(self.host)):
            raise InputError(
                f"anyone who can reach {self.host} could use and change this service: "
                "set OODFLOW_API_KEY, or pass --allow-no-key"
            )
        if self.admin_key and self.admin_key == self.api_key:
            raise InputError("OODFLOW_ADMIN_KEY must differ from OODFLOW_API_KEY")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
