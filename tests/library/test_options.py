"""An option is declared once, and every door takes it."""

import inspect
from dataclasses import dataclass
from typing import Literal

import pytest
import typer.main
from fastapi import FastAPI

from oodflow import Detector, OodflowError
from oodflow.config import FitConfig, ThresholdTarget
from oodflow.options import check_options, option, options_of, values_of
from oodflow_cli.main import app
from oodflow_service.routes import submit
from oodflow_worker.jobs.records import FitOptions


@pytest.mark.parametrize(
    ("config", "command", "route"),
    [(FitConfig, "fit", "/v1/detectors"), (ThresholdTarget, "teach", "/v1/detectors/{detector}/teach")],
)
def test_python_the_command_and_http_take_every_option(config, command, route):
    service = FastAPI()
    service.include_router(submit.router)
    queries = {each["name"] for each in service.openapi()["paths"][route]["post"]["parameters"]}
    flags = {flag for each in typer.main.get_command(app).commands[command].params for flag in each.opts}
    keywords = inspect.signature(getattr(Detector, command)).parameters
    for each in options_of(config):
        name = each.alias or each.name
        assert name in queries
        assert f"--{name.replace('_', '-')}" in flags
        assert keywords[each.name].default == each.default


def test_a_job_keeps_its_options():
    config = FitConfig(roi="1,2,30,40", window=[0, 4095], spaces="pixels", seed=7)
    assert (config.roi, config.spaces, config.pictures) == ((1, 2, 30, 40), ("pixels",), False)
    stored = FitOptions(promote=False, **values_of(config)).model_dump_json()
    assert FitOptions.model_validate_json(stored).config() == config


def test_choices_and_bounds_are_checked():
    @dataclass(frozen=True)
    class Config:
        size: Literal["small", "large"] = option("small", "")
        share: float | None = option(None, "", gt=0, le=1)
        __post_init__ = check_options

    assert Config(share=1).share == 1
    with pytest.raises(OodflowError, match="unknown size 'huge': use small or large"):
        Config(size="huge")
    for share in (0, 1.01, float("nan")):
        with pytest.raises(OodflowError, match="share must be above 0 and at most 1"):
            Config(share=share)
