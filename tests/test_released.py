"""What any release stored still opens, and what it offered is still there. tools/pin.py adds the pins."""

import json
import pickle
import runpy
import sys
from types import SimpleNamespace

import pytest
from conftest import ROOT

pin = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "pin.py")))
pytestmark = pytest.mark.filterwarnings("ignore:the spellings of special tokens")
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


def pinned(name):
    return json.loads((RELEASES[-1] / f"{name}.json").read_bytes())


def test_nothing_public_is_removed_or_changed():
    assert list(pin.breaks(pinned("interface"), pin.interface())) == []


def test_what_calls_return_keeps_its_members():
    assert list(pin.breaks(pinned("returned"), pin.returned_interface(RELEASES[-1]))) == []


def test_every_public_class_has_a_pickle():
    classes = {name for name in pin.package.__all__ if isinstance(getattr(pin.package, name), type)}
    assert classes - set(pin.OBJECTS) == {"TextTokenizer"}  # a protocol has no instances


@pytest.mark.parametrize("name", ["finished.resumable", "unfinished.resumable"])
def test_a_changed_fingerprint_fails_the_pinned_shards(name, monkeypatch):
    monkeypatch.setattr("bpe_nbdev.corpus.planning.Files.fingerprint", lambda files: "other")
    with pytest.raises(ValueError, match="another corpus"):
        test_a_stored_file_gives_what_it_gave(f"0.1.0/{name}")


def test_the_pins_fail_when_a_name_goes(monkeypatch):
    monkeypatch.delattr(type(pin.trained().stream_decoder()), "flush")
    assert "StreamDecoder.flush is gone" in pin.breaks(pinned("returned"), pin.returned_interface(RELEASES[-1]))
    monkeypatch.delitem(sys.modules, "bpe_nbdev.counts")
    with pytest.raises(ModuleNotFoundError):
        pickle.loads((RELEASES[0] / "pickles" / "PieceCounts.pickle").read_bytes())


def test_an_old_pickle_fails_without_its_upgrade(monkeypatch):
    monkeypatch.setattr("bpe_nbdev.corpus.upgraded_corpus", lambda state: state)
    with pytest.raises(KeyError):
        test_a_stored_file_gives_what_it_gave("0.1.0/pickles/Corpus.pickle")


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
