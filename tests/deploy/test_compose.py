"""No Docker engine is needed: the files are validated, and their own commands run here, on loopback."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from redis import Redis

from support.databases import Postgres
from support.pictures import NORMAL, encoded, noisy, scenes
from support.processes import OODFLOW, ROOT, Cluster, eventually, free_port, program

pytestmark = pytest.mark.slow

KEY = "the-key"


def configured(*flags):
    command = [program("docker-compose"), *flags, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"OODFLOW_API_KEY": KEY}))["services"]


@pytest.fixture(scope="module")
def services():
    return configured()


@pytest.fixture(scope="module")
def stack(services, tmp_path_factory):
    """The compose file's Redis, front end, worker and Prometheus. Only addresses, paths and intervals differ."""
    with Postgres() as postgres, Cluster(tmp_path_factory.mktemp("compose")) as cluster:
        redis_port, port, metrics_port, prometheus_port = (free_port() for _ in range(4))
        redis, *flags = services["redis"]["command"]
        cluster.run(program(redis), *flags, "--port", redis_port, "--bind", "127.0.0.1", cwd=cluster.folder)
        cluster.local = {
            "OODFLOW_REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
            "OODFLOW_DATABASE_URL": postgres.new_database(),
            "OODFLOW_PORT": str(port),
            "OODFLOW_METRICS_HOST": "127.0.0.1",
            "OODFLOW_METRICS_PORT": str(metrics_port),
        }
        cluster.frontend, cluster.metrics = (
            cluster.run(
                *OODFLOW, *services[name]["command"], env=services[name]["environment"] | cluster.local, port=at
            )
            for name, at in (("frontend", port), ("worker", metrics_port))
        )
        cluster.frontend.wait().http.headers["Authorization"] = f"Bearer {KEY}"

        config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
        front, workers = config["scrape_configs"]
        (cluster.folder / "key").write_text(KEY)
        front["authorization"]["credentials_file"] = str(cluster.folder / "key")
        front["static_configs"] = [{"targets": [f"127.0.0.1:{port}"]}]
        (found_by_name,) = workers.pop("dns_sd_configs")
        assert found_by_name["names"] == services["worker"]["networks"]["default"]["aliases"]
        assert str(found_by_name["port"]) == services["worker"]["environment"]["OODFLOW_METRICS_PORT"]
        workers["static_configs"] = [{"targets": [f"127.0.0.1:{metrics_port}"]}]
        ((alerting,),) = (each["static_configs"] for each in config["alerting"]["alertmanagers"])
        assert alerting["targets"] == [f"alertmanager:{services['alertmanager']['ports'][0]['target']}"]
        cluster.alerts_port = free_port()
        alerting["targets"] = [f"127.0.0.1:{cluster.alerts_port}"]
        (cluster.folder / "always.yml").write_text("groups: [{name: test, rules: [{alert: Always, expr: vector(1)}]}]")
        config["rule_files"].append("always.yml")
        (cluster.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--rules.alert.resend-delay=1s",
            f"--web.listen-address=127.0.0.1:{prometheus_port}",
        ]
        cluster.prometheus = cluster.run(program("prometheus"), *flags, port=prometheus_port, cwd=cluster.folder)
        cluster.prometheus.wait("/-/ready")
        yield cluster


def test_hadolint_passes():
    subprocess.run([program("hadolint"), ROOT / "Dockerfile"], check=True)


def test_ports_are_published_on_loopback_only(services):
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"] * 4


def test_the_gpu_profile_replaces_the_cpu_worker(services):
    assert set(configured("--profile", "gpu")) ^ set(services) == {"worker", "worker-gpu"}


def test_the_front_end_keeps_its_history_in_the_postgres_service(stack, services):
    frontend, postgres = (services[name]["environment"] for name in ("frontend", "postgres"))
    user = postgres["POSTGRES_USER"]  # the image names its database after it
    assert frontend["OODFLOW_DATABASE_URL"] == f"postgresql://{user}@postgres:5432/{user}"
    assert frontend["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"]
    assert stack.frontend.score(NORMAL, source="compose").is_success
    assert len(stack.frontend.http.get("/v1/results?source=compose").json()["results"]) == 1
    assert not list(stack.folder.rglob("*.sqlite"))


def test_redis_writes_nothing_to_disk(stack):
    found = Redis.from_url(stack.local["OODFLOW_REDIS_URL"]).config_get("save", "appendonly")
    assert found == {"save": "", "appendonly": "no"}


def test_the_health_checks_tell_up_from_down(stack, services):
    in_image = json.loads(re.search(r'CMD (\["python".*)', (ROOT / "Dockerfile").read_text())[1])
    down = {"OODFLOW_PORT": str(free_port()), "OODFLOW_METRICS_PORT": str(free_port())}
    for *_, code in (in_image, services["worker"]["healthcheck"]["test"]):
        statuses = [subprocess.run([sys.executable, "-c", code], env=env).returncode for env in (stack.local, down)]
        assert statuses == [0, 1]


def test_promtool_passes_the_configuration(stack):
    subprocess.run([program("promtool"), "check", "config", stack.folder / "prometheus.yml"], check=True)
    subprocess.run(
        [program("promtool"), "check", "config", "--syntax-only", ROOT / "deploy/prometheus/prometheus.yml"], check=True
    )


def test_an_alert_reaches_alertmanagers_receiver(stack):
    flags = [
        f"--config.file={ROOT}/deploy/alertmanager/alertmanager.yml",
        "--storage.path=alerts",
        f"--web.listen-address=127.0.0.1:{stack.alerts_port}",
        "--cluster.listen-address=",
    ]
    alerts = stack.run(program("prometheus-alertmanager"), *flags, port=stack.alerts_port, cwd=stack.folder)
    (alert,) = eventually(lambda: alerts.http.get("/api/v2/alerts?filter=alertname=Always").json())
    assert alert["receivers"] == [{"name": "operators"}]


def test_every_dashboard_query_gets_data_and_the_metrics_pass_promtool(stack):
    frontend, strange = stack.frontend, [encoded(image) for image in noisy(scenes(60), 10)]
    frontend.results(frontend.submit({"a.png": NORMAL}).json()["id"])
    panels = json.loads((ROOT / "deploy/grafana/dashboards/oodflow.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel["targets"]):
        query = query.replace("$detector", ".*").replace("$__rate_interval", "1m")

        def answers(query=query):
            found = stack.prometheus.http.get("/api/v1/query", params={"query": query}).json()["data"]["result"]
            if any(each["value"][1] != "NaN" for each in found):
                return True
            print("no data yet:", query)
            frontend.score(*strange, source="door")

        eventually(answers, 30)

    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    exposed = [frontend.http.get("/metrics").text, stack.metrics.http.get("/metrics").text]
    assert [name for name in re.findall(r"oodflow_\w+", rules) if f"\n{name}" not in "".join(exposed)] == []
    assert 'oodflow_images_total{detector="demo",mode="batch",verdict="normal"} 1.0' in exposed[1]
    for text in exposed:
        subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
