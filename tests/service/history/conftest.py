"""A front end's history without its threads or workers, on each database, with a clock that the test moves."""

import pytest

from oodflow import Store
from support.databases import Postgres
from support.history import Clock, FrontEnd, NoWorkers


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture
def clock(monkeypatch):
    moving = Clock()
    monkeypatch.setattr("oodflow_service.history.times.time", moving)
    return moving


@pytest.fixture
def start(tmp_path, database_url, clock, detector, monkeypatch):
    """Starts a front end. Starting another stands for a restart, or for a second one beside it."""
    Store(tmp_path / "store").save(detector, "shop")
    monkeypatch.setattr("oodflow_service.state.EmbeddedQueue", NoWorkers)
    started = []

    def start(**settings):
        started.append(FrontEnd(clock, store=str(tmp_path / "store"), database_url=database_url, **settings))
        return started[-1]

    yield start
    for each in started:
        each.history.close()
