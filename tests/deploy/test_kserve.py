"""KServe and Kubernetes generate their Python models from their OpenAPI schemas, so those say what a manifest may hold.

The wheels are read and not installed, since their pins conflict with ours.
"""

import ast
import re
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath

import pytest
import yaml

from oodflow_service.settings import ServiceSettings
from support.processes import ROOT

pytestmark = pytest.mark.slow

MANIFEST = (ROOT / "deploy/kserve/inference-service.yaml").read_text()
KSERVE_FIELDS = {"minReplicas", "maxReplicas", "timeout"}
KNATIVE_POD_FIELDS = {"containers", "enableServiceLinks", "imagePullSecrets", "serviceAccountName", "volumes"}
"""What Knative allows by default: `PodSpecMask` in its pkg/apis/serving/fieldmask.go."""
PLAIN = {"str": str, "int": int, "bool": bool, "object": object}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, wheels = tmp_path_factory.mktemp("wheels"), ["kserve==0.21.0", "kubernetes==33.1.0"]
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, *wheels], check=True)
    files = (
        wheel.read(name).decode()
        for wheel in map(zipfile.ZipFile, folder.iterdir())
        for name in wheel.namelist()
        if "/models/v1" in name
    )
    return {found[1]: text for text in files if (found := re.search(r"^class (\w+)", text, re.MULTILINE))}


def faults(value, kind, sources, path=""):
    if kind in PLAIN:
        return [] if isinstance(value, PLAIN[kind]) else [path]
    if inner := re.fullmatch(r"list\[(\w+)\]|dict\(str, (\w+)\)", kind):
        members = enumerate(value) if inner[1] else value.items()
        kind = {"ResourceQuantity": "str"}.get(inner[2], inner[1] or inner[2])
        return [fault for key, each in members for fault in faults(each, kind, sources, f"{path}/{key}")]
    types, names = (
        ast.literal_eval(re.search(rf"{table} = (\{{.*?\}})", sources[kind], re.DOTALL)[1])
        for table in ("openapi_types", "attribute_map")
    )
    kinds = {names[name]: each for name, each in types.items()}
    required = {names[name] for name in re.findall(r"`(\w+)`, must not be `None`", sources[kind])}
    found = [f"{path}/{name}" for name in sorted((value.keys() - kinds) | (required - value.keys()))]
    for name in value.keys() & kinds:
        found += faults(value[name], kinds[name], sources, f"{path}/{name}")
    return found


def test_the_manifest_fits_the_schema_and_a_misspelt_one_does_not(sources):
    assert faults(yaml.safe_load(MANIFEST), "V1beta1InferenceService", sources) == []
    misspelt = yaml.safe_load(MANIFEST.replace("containerPort", "port"))
    assert len(faults(misspelt, "V1beta1InferenceService", sources)) == 2


def test_knative_allows_its_fields_and_the_model_cache_lies_on_a_volume():
    predictor = yaml.safe_load(MANIFEST)["spec"]["predictor"]
    assert predictor.keys() <= KSERVE_FIELDS | KNATIVE_POD_FIELDS
    cache = PurePosixPath(re.search(r"HF_HOME=(\S+)", (ROOT / "Dockerfile").read_text())[1])
    (mount,) = predictor["containers"][0]["volumeMounts"]
    assert cache.is_relative_to(mount["mountPath"])
    assert predictor["volumes"] == [{"name": mount["name"], "emptyDir": {}}]


def test_its_probes_answer_and_its_variables_are_settings(server):
    (container,) = yaml.safe_load(MANIFEST)["spec"]["predictor"]["containers"]
    for probe in ("readinessProbe", "livenessProbe"):
        assert server.http.get(container[probe]["httpGet"]["path"]).status_code == 200
    assert {name.lower() for name in re.findall(r"OODFLOW_(\w+)", MANIFEST)} <= ServiceSettings.model_fields.keys()
