import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from oodflow import Store
from oodflow_cli.main import main
from support.detectors import shared_detector
from support.processes import Cluster

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
for variable in [name for name in os.environ if name.startswith("OODFLOW_")]:
    del os.environ[variable]
# Threads that spin while they wait for each other make a run many times slower on a busy machine.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_unconfigure(config):
    """The last line, so that a run which skipped the page or the alerts cannot pass for a whole one."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or hasattr(config, "workerinput"):
        return
    causes = defaultdict(list)
    for report in reporter.stats.get("skipped", []):
        causes[report.longrepr[2].removeprefix("Skipped: ")].append(Path(report.fspath).name)
    if causes:
        each = (f"{len(files)} in {', '.join(sorted(set(files)))} ({cause})" for cause, files in sorted(causes.items()))
        reporter.write_line(f"Untested: {'; '.join(each)}. See docs/development.md.")


@pytest.fixture(scope="session")
def detector_cache(tmp_path_factory, worker_id):
    """The folder for shared detectors: one for all of a run's processes, or the one that TEST_DETECTOR_CACHE names."""
    named = os.environ.get("TEST_DETECTOR_CACHE")
    if named:
        return Path(named)
    own = tmp_path_factory.getbasetemp()
    return (own if worker_id == "master" else own.parent) / "detectors"


@pytest.fixture(scope="session")
def detector(detector_cache):
    """A small autoencoder, fitted on 320 of `scenes`."""
    return shared_detector("scenes", detector_cache)


@pytest.fixture(scope="session")
def inspector(detector_cache):
    """The fast preset, fitted on 60 of `plates`. It searches patches and draws boxes."""
    return shared_detector("plates", detector_cache)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("empty")).load("demo", device="cpu")


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


@pytest.fixture(scope="session", params=["embedded", "rq"])
def server(request, tmp_path_factory, detector):
    """Shared, so tests must leave it as they found it. It has the detector `scenes`."""
    with Cluster(tmp_path_factory.mktemp(request.param)) as started:
        Store(started.store).save(detector, "scenes")
        service = started.service(request.param, env={"OODFLOW_GALLERY_SIZE": "4"})
        service.cluster = started
        yield service


@pytest.fixture
def oodflow(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, and gives its status, output and errors."""
    monkeypatch.setenv("OODFLOW_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["oodflow", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run
