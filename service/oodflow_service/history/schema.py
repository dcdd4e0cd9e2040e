"""The history's tables. They are a stored format: each change needs a file in `migrations/versions`.

Times are seconds since 1970. A camera belongs to a detector's name, and not to one version.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0001"
"""Of the newest migration."""

_ID = BigInteger().with_variant(Integer, "sqlite")
_BYTEWISE_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
"""Sorted by its bytes, so that names with one prefix lie together in an index."""

metadata = MetaData()

results = Table(
    "results",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("scored_at", Double, nullable=False),
    Column("detector", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("alpha", Double, nullable=False),
    Column("source", Text),
    Column("request_id", Text, nullable=False),
    Column("filename", _BYTEWISE_TEXT, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("result", Text, nullable=False),
    # The size of all rows ever written before this one. PostgreSQL's own figures do not fall when rows are deleted.
    Column("bytes_before", BigInteger, nullable=False),
    Index("results_by_time", "scored_at"),
    Index("results_by_filename", "filename", "scored_at"),
    Index("results_by_source", "source", "scored_at"),
    Index("results_by_verdict", "verdict", "scored_at"),
    Index("results_by_detector", "detector", "scored_at"),
)

gaps = Table(
    "gaps",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("results", BigInteger, nullable=False),
)

sources = Table(
    "sources",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("detector", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("retired", Boolean, nullable=False),
    Column("silent", Boolean, nullable=False),
    Column("last_seen", Double, nullable=False),
    Column("usual_pause", Double, nullable=False),
    Column("images", BigInteger, nullable=False),
    Column("tracker", JSON),
    Column("drift", JSON),
    Column("images_at_drift_test", BigInteger, nullable=False),
    Index("sources_by_name", "detector", "name", unique=True),
)

minutes = Table(
    "minutes",
    metadata,
    Column("source_id", BigInteger, primary_key=True),
    Column("minute", BigInteger, primary_key=True),
    Column("images", Integer, nullable=False),
    Column("flagged", Integer, nullable=False),
    Column("errors", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# Each row holds the signals of a few images in a row, as float32.
drift_windows = Table(
    "drift_windows",
    metadata,
    Column("source_id", BigInteger, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("images_so_far", BigInteger, primary_key=True),
    Column("written_at", Double, nullable=False),
    Column("layout", BigInteger, nullable=False),
    Column("signals", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", _BYTEWISE_TEXT, primary_key=True),
    Column("source_id", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("details", JSON, nullable=False),
    Index("events_by_source", "source_id", "started_at"),
    Index("events_by_time", "started_at"),
    Index("events_by_open", "open"),
)

pictures = Table(
    "pictures",
    metadata,
    Column("result_id", _ID, primary_key=True, autoincrement=False),
    Column("source_id", BigInteger, nullable=False),
    Column("event_id", Text),
    Column("file", Text, nullable=False),
    Column("original_bytes", BigInteger, nullable=False),
    Index("pictures_by_source", "source_id"),
)

answers = Table(
    "answers",
    metadata,
    Column("result_id", _ID, primary_key=True, autoincrement=False),
    Column("answered_at", Double, nullable=False),
    Column("answer", Text, nullable=False),
    Column("kind", Text),
)

changes = Table(
    "changes",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("changed_at", Double, nullable=False),
    Column("change", Text, nullable=False),
    Column("detector", Text),
    Column("version", Integer),
    Index("changes_by_time", "changed_at"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("message_id", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("tries", Integer, nullable=False),
    Index("outbox_by_turn", "channel", "tries", "id"),
    Index("outbox_by_message", "channel", "message_id", unique=True),
    sqlite_autoincrement=True,
)

# Small named values that the front ends share, such as counters and leases.
shared_values = Table(
    "shared_values",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)
