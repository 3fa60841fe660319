"""Importing loads only what is used, in any order."""

import subprocess
import sys

import pytest
from conftest import ROOT

import bpe_nbdev


def loaded_by(program):
    return subprocess.check_output(
        [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"], text=True
    ).split()


def test_the_package_alone_loads_no_array_library():
    assert "numpy" not in loaded_by("import bpe_nbdev")


def test_a_tokenizer_loads_nothing_for_data_or_checking():
    loaded = loaded_by("from bpe_nbdev import Tokenizer; Tokenizer.from_merges([]).encode('a')")
    unused = {
        "filelock",
        "asyncio",
        *(f"bpe_nbdev.{name}" for name in ("data", "checking", "analysis", "lexical", "formats", "chat")),
    }
    assert "bpe_nbdev.tokenizer" in loaded and unused.isdisjoint(loaded)


def test_our_own_file_is_loaded_and_used_without_numpy(tmp_path):
    bpe_nbdev.Tokenizer.from_merges([(97, 98)], split="gpt2").save(tmp_path / "tok.bpe")
    program = f"""
from bpe_nbdev import Tokenizer
tok = Tokenizer.load({str(tmp_path / "tok.bpe")!r})
assert tok.encode("abc") == [256, 99] and tok.count("abc") == 2 and tok.decode([256]) == "ab"
"""
    assert {"numpy", "regex", "bpe_nbdev.core"}.isdisjoint(loaded_by(program))
    assert "numpy" in loaded_by(f"{program}assert tok.encode_array('abc').tolist() == [256, 99]")


def test_each_public_name_can_be_the_first():
    program = """
import sys
for name in {names}:
    for module in [module for module in sys.modules if module.startswith("bpe_nbdev") and "_engine" not in module]:
        del sys.modules[module]
    getattr(__import__("bpe_nbdev"), name)
"""
    firsts = [names[0] for names in bpe_nbdev._NAMES_IN.values()]
    assert "bpe_nbdev.tokenizer" in loaded_by(program.format(names=[*firsts, "reference", "Tokenizer"]))
    assert all(getattr(bpe_nbdev, name) for name in bpe_nbdev.__all__) and set(bpe_nbdev.__all__) < set(dir(bpe_nbdev))
    with pytest.raises(AttributeError, match="no attribute 'Tokeniser'"):
        bpe_nbdev.Tokeniser  # noqa: B018


def test_old_pickles_open_in_a_new_process():
    pickles = ROOT / "tests" / "released" / "0.1.0" / "pickles"
    for name in "PlainTokenizer", "Evaluation":
        program = f"import pickle; pickle.load(open({str(pickles / name)!r} + '.pickle', 'rb'))"
        assert "bpe_nbdev.core.model" in loaded_by(program)
