import subprocess

import pytest

from support.processes import program

pytestmark = pytest.mark.slow


def test_schemathesis_finds_no_server_error(cluster):
    server = cluster.service("embedded")
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--seed", "1", "--max-examples", "20", "--generation-database", "none"]
    command = [program("schemathesis"), "run", f"{server.url}/openapi.json", *options]
    ran = subprocess.run(command, cwd=cluster.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-6000:]
    assert len(server.log_lines()) > 200
