"""Connections to the history's database, its migrations, and its errors in oodflow's terms."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect, select, text

from oodflow.errors import NotFoundError, UnavailableError
from oodflow_service.history import location, schema

_WAIT_SECONDS = 3
"""For a connection or a lock."""
_STATEMENT_SECONDS = 60
_OPENING_SECONDS = 20
_CONNECTIONS = 6
_WRITE_LOCK = int.from_bytes(b"oodflow")
_MIGRATIONS = Path(__file__).parent / "migrations"
_alembic_lock = threading.Lock()
"""Alembic keeps the running migration in a global."""


class Database:
    """SQLite or PostgreSQL. Nothing is touched before the first use, so an absent database cannot stop a start.

    Writers take turns on PostgreSQL as they do on SQLite. So what a writing transaction has read stays true until it
    commits, however many front ends there are. Every failure to reach the database is an `UnavailableError`.
    """

    def __init__(self, url: str | None, store: str, create: bool = True) -> None:
        """Without `create`, a database that no front end has set up is an error."""
        self._given = location.parse_url(url) if url else None
        self._store = store
        self._create = create
        self._opening = threading.Lock()
        self._is_open = False

    @cached_property
    def url(self) -> URL:
        return self._given or location.sqlite_url(location.default_file(self._store))

    @property
    def name(self) -> str:
        """For messages. It has no password."""
        if self._file:
            return str(self._file)
        return f"PostgreSQL's database {self.url.database} on {self.url.host or 'this machine'}"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._translating_errors():
            self._open()
            with self._reader.connect() as connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that holds the write lock, and commits at its end."""
        with self._translating_errors():
            self._open()
            with self._locked() as connection:
                yield connection

    def close(self) -> None:
        if self._is_open:
            self._reader.dispose()
            self._writer.dispose()

    @property
    def _file(self) -> Path | None:
        return Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    @cached_property
    def _reader(self) -> Engine:
        return self._engine()

    @cached_property
    def _writer(self) -> Engine:
        """It has a pool of its own, so that slow searches cannot hold up recording."""
        return self._engine()

    def _engine(self) -> Engine:
        if self._file:
            options = {"timeout": _WAIT_SECONDS, "isolation_level": None}
        else:
            options = {"connect_timeout": _WAIT_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
        engine = create_engine(
            self.url,
            connect_args={name: value for name, value in options.items() if name not in self.url.query},
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_timeout=_WAIT_SECONDS,
            pool_pre_ping=not self._file,
            hide_parameters=True,
        )
        # One statement for many rows. Row by row, each would wait to get Python's lock back from the event loop.
        engine.dialect.use_insertmanyvalues_wo_returning = bool(self._file)
        event.listen(engine, "connect", _set_up_sqlite if self._file else _set_up_postgresql)
        return engine

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if self._file else f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
            )
            yield connection

    def _open(self) -> None:
        if self._is_open:
            return
        if not self._opening.acquire(timeout=_OPENING_SECONDS):
            raise UnavailableError("the history's database does not answer")
        try:
            if not self._is_open:
                self._bring_up_to_date()
                self._is_open = True
        finally:
            self._opening.release()

    def _bring_up_to_date(self) -> None:
        missing = NotFoundError(f"there is no history in {self.name}: `oodflow serve` makes it")
        if self._file and not self._file.exists():
            if not self._create:
                raise missing
            self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._reader.connect() as connection:
            revision = _revision(connection)
        if revision == schema.REVISION:
            return
        if revision is None and not self._create:
            raise missing
        if revision and revision > schema.REVISION:
            raise UnavailableError(f"the history in {self.name} was written by a newer oodflow: upgrade to use it")
        self._migrate()

    def _migrate(self) -> None:
        from alembic import command  # slow to import, and seldom needed
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with _alembic_lock, self._locked() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.DataError):  # faults of the rows, which waiting would not mend
            raise
        except exc.TimeoutError as error:
            raise UnavailableError("the history's database is too slow: all connections are in use") from error
        except exc.DBAPIError as error:
            self._is_open = False  # it may come back empty
            cause = str(error.orig).partition("\n")[0]
            raise UnavailableError(f"cannot use the history's database: {cause}") from error
        except OSError as error:
            raise UnavailableError(f"cannot use the history's database: {error}") from error


def read_value(connection: Connection, name: str) -> dict[str, Any]:
    """One of the shared values, or an empty dictionary."""
    table = schema.shared_values
    return connection.scalar(select(table.c.value).where(table.c.name == name)) or {}


def write_value(connection: Connection, name: str, value: dict[str, Any]) -> None:
    table = schema.shared_values
    if not connection.execute(table.update().where(table.c.name == name), {"value": value}).rowcount:
        connection.execute(table.insert(), {"name": name, "value": value})


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")  # readers and the writer do not wait for each other
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")


def _set_up_postgresql(connection: Any, _: object) -> None:
    connection.execute(f"SET lock_timeout = '{_WAIT_SECONDS}s'")
    connection.execute(f"SET statement_timeout = '{_STATEMENT_SECONDS}s'")
    connection.execute("SET idle_in_transaction_session_timeout = '30s'")  # a frozen front end loses the write lock
    connection.execute("SET plan_cache_mode = force_custom_plan")  # a rare name and a common one need different plans
    connection.execute("SET jit = off")
    connection.commit()
