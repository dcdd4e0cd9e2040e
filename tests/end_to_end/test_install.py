"""As a user gets it: outside the checkout, with the dependencies of this environment."""

import shutil
import site
import subprocess
import sys
import venv

import pytest

from support.pictures import STRANGE, encoded, folder_of, noisy, scenes
from support.processes import ROOT, eventually, free_port, program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fits_serves_and_scores(cluster, source):
    tree, home = cluster.folder / "tree", cluster.folder / "venv"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".git", ".venv", ".tools", ".*_cache", "__pycache__"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tree / "dist", tree], check=True)
        (requirement,) = (tree / "dist").iterdir()
    else:
        git = [program("git"), "-C", tree, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all", "--no-gpg-sign"]):
            subprocess.run([*git, *arguments], check=True)
        requirement = f"git+file://{tree}"
    venv.create(home)
    subprocess.run([*pip, "--python", home / "bin" / "python", "install", "--no-deps", requirement], check=True)
    shutil.rmtree(tree)
    # A folder named in a .pth file is searched, but its own .pth files, which point at the checkout, are not read.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])

    if source == "wheel":
        folder_of(home / "photos", scenes(12, side=16))
        fit = ["fit", "photos", "--name", "shop", "--space", "pixels", "--store", cluster.store]
        assert subprocess.check_output([home / "bin" / "oodflow", *fit], cwd=home) == b"shop@1\n"
    port = free_port()
    server = cluster.run(home / "bin" / "oodflow", "serve", "--port", port, port=port, cwd=home).wait()
    assert server.score(STRANGE).json()["results"][0]["ood"]
    if source == "wheel":
        assert server.score(encoded(noisy(scenes(1, side=16)[0], 60)), detector="shop").json()["results"][0]["ood"]
    assert server.http.get("/").status_code == 200
    where = subprocess.check_output(
        [home / "bin" / "python", "-c", "import oodflow; print(oodflow.__file__)"], cwd=home
    )
    assert where.decode().startswith(str(home))


def test_make_run_prints_both_answers_and_keeps_serving(cluster):
    port = free_port()
    run = cluster.run(program("make"), "run", f"PORT={port}", port=port, cwd=ROOT)
    printed = eventually(lambda: "Ctrl-C" in (text := run.log.read_text()) and text, 300)
    assert printed.index('"ood": false') < printed.index('"ood": true')
    assert printed.count("$ curl --data-binary @") == 2
    assert run.score(STRANGE).status_code == 200
