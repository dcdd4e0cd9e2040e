import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from oodflow import Store
from support.pictures import folder_of, noisy, plates, scenes


@pytest.fixture
def evaluate(oodflow, detector):
    """Runs the command on the detector `shop`, and gives its status, its JSON and its notes."""
    Store().save(detector, "shop")

    def run(*arguments):
        status, printed, notes = oodflow("evaluate", "shop", *arguments, "--format", "json")
        return status, json.loads(printed or "null"), notes

    return run


def test_figures_of_each_set(evaluate):
    for name, images in {"in": scenes(90, 1), "same": scenes(90, 2), "<b>$_$": noisy(scenes(40, 3), 30)}.items():
        np.save(name, images)
    status, found, _ = evaluate("--in", "in.npy", "--out", "same.npy", "<b>$_$.npy", "--report", "r.html")
    same, grainy = found["strange"]
    assert (status, found["acceptance"]["outcome"]) == (0, None)
    assert same["auroc_interval"][0] < 0.5 < same["auroc_interval"][1]
    assert (grainy["auroc"], grainy["aupr"], grainy["fpr_at_95_tpr"], grainy["flagged"]) == pytest.approx((1, 1, 0, 1))
    page = Path("r.html").read_text()
    assert page.count("<img ") == page.count('src="data:')
    assert "<b>$" not in page
    false_alarms = page.partition("<h2>False alarms")[2].partition("<h2>")[0]
    misses = page.partition("<h2>Missed defects")[2].partition("<h2>")[0]
    assert false_alarms.count("<img ") == found["acceptance"]["false_alarms"]["flagged"] < 12
    assert misses.count("<img ") == misses.count('alt="same.npy#') == 12


def test_several_paths_follow_in_and_out(evaluate):
    np.save("good1", scenes(5, 1))
    np.save("good2", scenes(7, 2))
    files = sorted(folder_of(Path("bad"), noisy(scenes(4, 3), 30)).iterdir())
    _, found, _ = evaluate("--in", "good1.npy", "good2.npy", "--out", *files)
    assert (found["normal"]["count"], [each["count"] for each in found["strange"]]) == (12, [4])


def test_an_acceptance_test_has_three_outcomes(evaluate, oodflow):
    np.save("good", scenes(60, 1))
    folder_of(Path("bad/grainy"), noisy(scenes(30, 3), 30))
    folder_of(Path("bad/unseen/monday"), scenes(10, 4))
    sets = ["--in", "good.npy", "--out", "bad", "--max-false-alarms", 0.2]

    status, found, _ = evaluate(*sets, "--min-catch", 0.5, "--require-proof")
    assert (status, found["acceptance"]["outcome"]) == (0, "met")
    kinds = [(each["kind"], each["caught"]["count"]) for each in found["acceptance"]["kinds"]]
    assert kinds == [("unseen", 10), ("grainy", 30)]

    status, found, _ = evaluate(*sets, "--min-catch", 0.7)
    assert (status, found["acceptance"]["outcome"]) == (0, "too_few")
    assert found["acceptance"]["min_catch"]["more_images"] > 0
    assert evaluate(*sets, "--min-catch", 0.7, "--require-proof")[0] == 3

    status, printed, _ = oodflow("evaluate", "shop", *sets, "--min-catch", 0.99)
    assert (status, "AUROC" in printed, "Acceptance test: Not met." in printed) == (3, True, True)
    assert "in 'unseen'. Teach it" in printed


def test_a_stored_threshold_decides_and_the_advised_step_mends_it(evaluate, oodflow):
    np.save("good", scenes(30, 1))
    np.save("bad", noisy(scenes(30, 3), 30))
    sets = ["--in", "good.npy", "--out", "bad.npy", "--max-false-alarms", 0.2, "--min-catch", 0.8]
    oodflow("teach", "shop", "--threshold", 1e6)
    status, found, _ = evaluate(*sets, "--report", "r.html")
    assert (status, found["threshold"], found["acceptance"]["caught"]["flagged"]) == (3, 1e6, 0)
    assert "scores above 1e+06" in Path("r.html").read_text()
    assert "0 of 30 flagged above the threshold" in oodflow("score", "shop", "bad.npy")[2]
    assert oodflow(*found["acceptance"]["next_step"].split("'")[1].split()[1:])[0] == 0
    assert evaluate(*sets)[0] == 0


def test_images_that_the_detector_has_learned_from_are_left_out(oodflow, inspector):
    folder_of(Path("good"), [*plates(60)[:3], *plates(4, seed=1)])
    folder_of(Path("bad"), noisy(plates(9, seed=2), 30))
    Path("known").mkdir()
    for file in sorted(Path("bad").iterdir())[:5]:
        shutil.copy(file, Path("known", f"copy-{file.name}"))
    Store().save(inspector.teach(defect="known"), "part")
    _, printed, notes = oodflow("evaluate", "part", "--in", "good", "--out", "bad", "--format", "json")
    found = json.loads(printed)
    assert (found["normal"]["count"], found["normal"]["fitted_on"]) == (4, 3)
    assert (found["strange"][0]["count"], found["strange"][0]["taught"]) == (4, 5)
    assert "Left out 3 of the --in images" in notes and "Left out 5 of bad" in notes
    status, _, notes = oodflow("evaluate", "part", "--in", "good", "--out", "known")
    assert (status, "it was taught 5" in notes) == (1, True)


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("evaluate demo --in a.npy --out a.npy --report r.html", "reports"),
        ("audit a.npy --report r.html", "reports"),
        ("measure shuffle demo a.npy", "research"),
        ("evaluate demo --in a.npy --out a.npy", None),
    ],
)
def test_without_an_extra_the_message_names_it(oodflow, monkeypatch, command, extra):
    np.save("a", scenes(4))
    for name in list(sys.modules):
        if name.startswith("oodflow.") and name.endswith((".report", ".charts", ".plots", ".lda")):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] in ("jinja2", "matplotlib", "sklearn"):
            monkeypatch.setitem(sys.modules, name, None)
    for name in ("jinja2", "matplotlib", "sklearn"):
        monkeypatch.setitem(sys.modules, name, None)
    status, _, notes = oodflow(*command.split())
    assert (status, f"[{extra}]" in notes) == ((1, True) if extra else (0, False))
