"""The routes from which the page gets a version's settings and its acceptance table."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from oodflow import Store
from oodflow.fitting.tolerance import Tolerance
from oodflow_service.routes.fit_settings import fit_settings
from support.processes import ROOT

FINE = {"score": 1, "p_value": 0.5, "verdict": "normal", "defect": None}
DENT = {"score": 9, "p_value": 0.001, "verdict": "ood", "kind": "dent", "defect": "dent"}


@pytest.fixture
def settings_of(tmp_path):
    """Gives the options that the page is told for a record. The route needs no weights and no worker."""
    store = Store(tmp_path)

    def ask(record):
        store.add("asked", record, {}, promote=True)
        return fit_settings("asked", SimpleNamespace(store=store))["options"]

    return ask


@pytest.mark.parametrize("tolerance", ["none", "normal", "wide"])
def test_the_settings_are_those_that_a_fit_was_given(settings_of, inspector, tolerance):
    view = inspector.manifest.view.model_copy(update={"resolution": 100})
    changes = {"tolerance": Tolerance.named(tolerance, deep=False), "view": view, "chosen_alpha": 0.05}
    options = settings_of(replace(inspector.record, manifest=inspector.manifest.model_copy(update=changes)))
    assert options.pop("tolerance", "normal") == tolerance
    assert options == {"preset": "fast", "resolution": 100, "alpha": 0.05}


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [("pcf", "density", "pcf"), ("paper", "recipe", "paper"), ("int8", "precision", "int8")],
)
def test_an_earlier_releases_settings_are_found_and_it_gets_the_usual_tolerance(settings_of, name, option, value):
    options = settings_of(Store(ROOT / "tests/releases/0.2.0/store").open(name).record)
    assert options[option] == value
    assert "tolerance" not in options


def test_the_acceptance_table_counts_kinds_and_refuses_what_is_no_list_of_answers(server):
    def ask(body, **targets):
        return server.http.post("/page/detectors/demo/acceptance", json=body, params=targets)

    found = ask([FINE, DENT, DENT | {"kind": None}], min_catch=0.1).json()
    assert (found["outcome"], found["false_alarms"]["flagged"], found["kinds"][0]["named"]) == ("met", 0, 1)
    refused = [ask([FINE]), ask({"a": 1}), ask([FINE | {"score": "x"}, DENT]), ask([FINE, DENT], min_catch=2)]
    assert [each.status_code for each in refused] == [422] * 4
    assert ask([FINE] * 20_000).status_code == 413
