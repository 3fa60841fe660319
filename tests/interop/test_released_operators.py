"""What any release stored of `HFOpTokenizer` still opens."""

import json
import pickle
import sys

import pytest
from conftest import ROOT

from bpe_nbdev.lexical.hf import HFOpTokenizer

sys.path.insert(0, str(ROOT / "tools"))
from pin_transformers import results_of  # noqa: E402


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/released/*/transformers")), ids=lambda p: p.parent.name)
def test_a_saved_and_a_pickled_one_give_what_they_gave(folder):
    expected = json.loads((folder / "results.json").read_bytes())
    assert results_of(HFOpTokenizer.from_pretrained(folder / "saved")) == expected
    assert results_of(pickle.loads((folder / "HFOpTokenizer.pickle").read_bytes())) == expected
    assert results_of(HFOpTokenizer.from_pretrained(folder / "saved", mode="text")) != expected
