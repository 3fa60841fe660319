"""What any release stored still opens, and what it offered is still there. tools/pin.py adds the pins."""

import importlib
import json
import pickle
import runpy
import subprocess
import sys
from dataclasses import make_dataclass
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


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_nothing_public_is_removed_or_changed(release):
    assert list(pin.breaks(json.loads((release / "interface.json").read_bytes()), pin.interface())) == []


def pinned(release, name):
    return json.loads((release / f"{name}.json").read_bytes())


def missing_imports(release):
    imports = (name.split(":") for name in pinned(release, "page_imports"))
    return [name for module, name in imports if not hasattr(importlib.import_module(module), name)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_what_calls_return_keeps_its_members(release):
    assert list(pin.breaks(pinned(release, "returned"), pin.returned_interface(release))) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_what_the_pages_imported_still_imports(release):
    assert missing_imports(release) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_module_imports_with_its_surviving_names(release):
    modules, surviving = pinned(release, "modules"), {name for names in pin.module_names().values() for name in names}
    for path, names in modules.items():
        module = importlib.import_module(path)
        assert [name for name in names if name in surviving and not hasattr(module, name)] == [], path
    script = "\n".join(f"import {path}; {path}.__name__" for path in reversed(modules))
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_class_has_a_pickle():
    classes = {name for name in pin.package.__all__ if isinstance(getattr(pin.package, name), type)}
    assert classes - set(pin.OBJECTS) == {"TextTokenizer"}  # a protocol has no instances


@pytest.mark.parametrize("name", ["finished.resumable", "unfinished.resumable"])
def test_a_new_corpus_option_keeps_the_shards_and_a_changed_fingerprint_does_not(name, monkeypatch):
    options = make_dataclass("Options", [("new", int, 0)], bases=(pin.package.corpus.Options,), frozen=True)
    monkeypatch.setattr("bpe_nbdev.corpus.Options", options)
    test_a_stored_file_gives_what_it_gave(f"0.1.0/{name}")
    monkeypatch.setattr(pin.package.Corpus, "fingerprint", lambda corpus: "other")
    with pytest.raises(ValueError, match="another corpus"):
        test_a_stored_file_gives_what_it_gave(f"0.1.0/{name}")


def test_the_pins_fail_when_a_name_goes(monkeypatch):
    first = RELEASES[0]
    monkeypatch.delattr(type(pin.trained().stream_decoder()), "step")
    assert list(pin.breaks(pinned(first, "returned"), pin.returned_interface(first))) == ["StreamDecoder.step is gone"]
    monkeypatch.delattr("bpe_nbdev.formats.tiktoken.pattern_of")
    assert missing_imports(first) == ["pattern_of"]
    monkeypatch.delitem(sys.modules, "bpe_nbdev.counts")
    with pytest.raises(ModuleNotFoundError):
        pickle.loads((first / "pickles" / "PieceCounts.pickle").read_bytes())


def test_a_pickle_fails_when_an_attribute_is_renamed(monkeypatch):
    monkeypatch.setattr(pin.package.Corpus, "__iter__", lambda corpus: iter(corpus._files))
    with pytest.raises(AttributeError):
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
