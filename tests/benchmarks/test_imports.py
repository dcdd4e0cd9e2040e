"""The benchmarks take too long to run here, but none may name a part of the product that is gone."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = sorted(file.relative_to(ROOT) for folder in ("benchmarks", "scripts") for file in (ROOT / folder).rglob("*.py"))
PEERS = {"anomalib", "cleanvision", "litserve", "pyod"}
"""Only the `benchmarks` extra brings these."""


@pytest.mark.parametrize("file", FILES, ids=str)
def test_each_benchmark_and_script_can_be_imported(file, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    try:
        runpy.run_path(str(ROOT / file))
    except ModuleNotFoundError as error:
        if error.name not in PEERS:
            raise


def test_the_benchmarks_of_accuracy_need_only_the_library():
    absent = [*PEERS, "av", "fastapi", "jinja2", "matplotlib", "oodflow_cli", "rich", "sklearn", "typer"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import folders, inspection"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT / "benchmarks", check=True)
