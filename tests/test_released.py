"""What any release stored still opens, and what it offered is still there. tools/pin.py adds the pins."""

import json
import runpy
from types import SimpleNamespace

import pytest
from conftest import ROOT

pin = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "pin.py")))
RELEASES = sorted(path.parent for path in pin.RELEASED.glob("*/results.json"))
STORED = {
    f"{release.name}/{name}": results
    for release in RELEASES
    for name, results in json.loads((release / "results.json").read_bytes()).items()
}


def test_this_version_is_pinned():
    assert {f"{pin.package.__version__}/{name}" for name in pin.WRITERS} <= set(STORED), "run tools/pin.py"


@pytest.mark.parametrize("name", STORED)
def test_a_stored_file_gives_what_it_gave(name):
    assert pin.results_of(pin.RELEASED / name).items() >= STORED[name].items()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_nothing_public_is_removed_or_changed(release):
    assert list(pin.breaks(json.loads((release / "interface.json").read_bytes()), pin.interface())) == []


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: None, True),
        (lambda a=0, b=1, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, d=0, b=1, *, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda x, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
        (None, False),
    ],
)
def test_additions_pass_and_changes_do_not(later, compatible):
    pinned = {"f": pin.parameters_of(lambda a, b=1, *, c=2: None)}
    current = {"g": {}} | ({"f": pin.parameters_of(later)} if later else {})
    assert (not list(pin.breaks(pinned, current))) == compatible
