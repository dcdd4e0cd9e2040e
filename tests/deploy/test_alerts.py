"""promtool's unit tests: each alert is quiet for 20 minutes, firing after 30 bad ones, and quiet after 30 good ones."""

import subprocess

import pytest
import yaml

from support.processes import ROOT, program

pytestmark = pytest.mark.slow

RULES = ROOT / "deploy" / "prometheus" / "alerts.yml"
SCORE = 'route="/v1/detectors/{detector}/score"'


def gauge(good, bad):
    return [good] * 20 + [bad] * 30 + [good] * 30


def counter(good, bad):
    steps = gauge(good, bad)
    return [sum(steps[:minute]) for minute in range(len(steps))]


def images(verdict):
    return f'oodflow_images_total{{detector="a",mode="live",verdict="{verdict}"}}'


CASES = [
    ("OodflowDrift", {'oodflow_drift{detector="a",source="door"}': gauge(0, 1)}),
    (
        "OodflowOodRateHigh",
        {
            images("ood"): counter(12, 80),
            'oodflow_expected_ood_images_total{detector="a",mode="live"}': counter(10, 10),
        },
    ),
    (
        "OodflowOodRateHigh",
        {
            images("ood"): ["_"] * 40 + [200] * 40,
            'oodflow_expected_ood_images_total{detector="a",mode="live"}': ["_"] * 40 + [2] * 40,
        },
    ),
    ("OodflowBacklog", {"oodflow_expected_wait_seconds": gauge(0.1, 1.4)}),
    ("OodflowBacklog", {"oodflow_waiting_images": gauge(10, 900)}),
    ("OodflowBacklog", {"oodflow_backlog_images": [9000 - 2 * each for each in counter(50, 0)][:65] + [0] * 15}),
    ("OodflowNoWorker", {'oodflow_workers{lane="live"}': gauge(2, 0)}),
    ("OodflowWebhookFailing", {"oodflow_webhook_waiting_events": gauge(0, 3)}),
    ("OodflowWebhookFailing", {"oodflow_mqtt_waiting_events": gauge(0, 3)}),
    ("OodflowHistoryGap", {"oodflow_history_delay_seconds": gauge(0.3, 90)}),
    ("OodflowHistoryGap", {"oodflow_history_lost_results_total": counter(0, 5)}),
    ("OodflowDown", {'up{job="oodflow"}': gauge(1, 0)}),
    (
        "OodflowErrors",
        {
            f'oodflow_request_duration_seconds_count{{{SCORE},status="200"}}': counter(100, 100),
            f'oodflow_request_duration_seconds_count{{{SCORE},status="503"}}': counter(1, 10),
        },
    ),
    ("OodflowUnreadableImages", {images("normal"): counter(100, 100), images("error"): counter(1, 30)}),
    (
        "OodflowSlow",
        {
            f'oodflow_request_duration_seconds_bucket{{{SCORE},le="1"}}': counter(100, 50),
            f'oodflow_request_duration_seconds_bucket{{{SCORE},le="10"}}': counter(100, 100),
            f'oodflow_request_duration_seconds_bucket{{{SCORE},le="+Inf"}}': counter(100, 100),
        },
    ),
]


def test_every_alert_has_a_case():
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules if "alert" in rule} == dict(CASES).keys()


@pytest.mark.parametrize(("alert", "series"), CASES, ids=[alert for alert, _ in CASES])
def test_an_alert_fires_and_clears(tmp_path, alert, series):
    firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
    checks = [
        {"expr": firing, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": value}]}
        for minute, value in ((19, 0), (49, 1), (79, 0))
    ]
    inputs = [{"series": name, "values": " ".join(map(str, values))} for name, values in series.items()]
    case = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (tmp_path / "case.yml").write_text(yaml.safe_dump(case))
    ran = subprocess.run([program("promtool"), "test", "rules", tmp_path / "case.yml"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
