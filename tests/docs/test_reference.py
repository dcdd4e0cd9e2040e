import runpy

from support.processes import ROOT


def test_the_reference_is_that_of_the_code():
    script = runpy.run_path(ROOT / "scripts/write_reference.py")
    written = {path.name: path.read_text() for path in script["FOLDER"].iterdir()}
    assert written == script["pages"](), "run scripts/write_reference.py"
