"""OpTokenizer through the real transformers."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import transformers

from bpe_nbdev import OpConfig, OpTokenizer
from bpe_nbdev.lexical.hf import HFOpTokenizer
from bpe_nbdev.lexical.lexer import MODES, REQUIRED

VECTORS = json.loads((Path(__file__).parent.parent / "vectors" / "operators.json").read_bytes())
TEXTS = [case["text"] for case in VECTORS["cases"]] + ["a>=1.5", "[EQ_START]1[MASK]*-2[EQ_END]x[EOD]"]
OP = OpTokenizer(VECTORS["vocab"], config=OpConfig(comparisons=["==", "!=", ">", "<"]))

RELOAD = """
import json, sys
from bpe_nbdev.lexical.hf import HFOpTokenizer
hf = HFOpTokenizer.from_pretrained(sys.argv[1])
texts, modes = json.load(sys.stdin)
json.dump([hf(texts).input_ids] + [hf(texts, mode=mode).input_ids for mode in modes], sys.stdout)
"""


def expected(mode, markers=True):
    return [OP.encode(text, mode, markers) for text in TEXTS]


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_padded_batches_hold_our_ids(mode, markers):
    hf = OP.to_transformers(mode)
    assert isinstance(hf, transformers.PreTrainedTokenizer)
    batch = hf(TEXTS, padding=True, add_special_tokens=markers, return_tensors="np")
    ids, mask = batch["input_ids"], batch["attention_mask"].astype(bool)
    assert [row[kept].tolist() for row, kept in zip(ids, mask, strict=True)] == expected(mode, markers)
    assert set(ids[~mask]) == {OP.pad_id}
    for skip in (False, True):
        assert hf.batch_decode(ids, skip_special_tokens=skip) == [OP.decode(row, skip) for row in ids]


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_a_call_can_choose_its_mode(mode, markers):
    hf = OP.to_transformers("definition")
    assert hf(TEXTS, mode=mode, add_special_tokens=markers).input_ids == expected(mode, markers)
    assert [hf.encode(text, mode=mode, add_special_tokens=markers) for text in TEXTS] == expected(mode, markers)
    assert hf(TEXTS).input_ids == expected("definition")


@pytest.mark.parametrize("mode", MODES)
def test_a_new_process_reloads_the_same_ids(tmp_path, mode):
    OP.to_transformers(mode).save_pretrained(tmp_path)
    printed = subprocess.check_output(
        [sys.executable, "-c", RELOAD, tmp_path], input=json.dumps([TEXTS, MODES]), text=True
    )
    assert json.loads(printed) == [expected(each) for each in (mode, *MODES)]
    assert OpTokenizer.from_pretrained(tmp_path).fingerprint == OP.fingerprint


def test_it_loads_our_own_folder_and_pickles(tmp_path):
    OP.save_pretrained(tmp_path)
    hf = HFOpTokenizer.from_pretrained(tmp_path, mode="withdef_text")
    assert pickle.loads(pickle.dumps(hf))(TEXTS).input_ids == expected("withdef_text")
    assert (len(hf), hf.get_vocab(), hf.eos_token_id) == (OP.vocab_size, OP.vocab, OP.eos_id)


def test_truncation_and_pairs_keep_the_markers():
    hf = OP.to_transformers(padding_side="left")
    batch = hf(["1234", "1"], truncation=True, max_length=4, padding=True, return_special_tokens_mask=True)
    assert hf.batch_decode(batch.input_ids) == ["[EQ_START] 1 2 [EQ_END]", "[PAD] [EQ_START] 1 [EQ_END]"]
    assert batch.special_tokens_mask == [[1, 0, 0, 1], [1, 1, 0, 1]]
    pair = hf("1", "23", return_token_type_ids=True)
    assert hf.decode(pair.input_ids) == "[EQ_START] 1 [EQ_END] [EQ_START] 2 3 [EQ_END]"
    assert pair.token_type_ids == [0, 0, 0, 1, 1, 1, 1]


def test_a_collator_pads_and_hides_the_padding():
    hf = OP.to_transformers()
    collate = transformers.DataCollatorForLanguageModeling(hf, mlm=False, return_tensors="np")
    assert collate([hf("1"), hf("12")])["labels"].tolist() == [[10, 13, 11, -100], [10, 13, 14, 11]]


def test_added_tokens_get_free_ids_and_survive_a_reload(tmp_path):
    sparse = OpTokenizer({token: 2 * index for index, token in enumerate(REQUIRED)} | {"1": 9})
    hf = sparse.to_transformers()
    assert len(hf) == sparse.vocab_size == 13
    assert hf.add_tokens(["<think>", "mod"]) == 2
    with pytest.raises(ValueError, match="whitespace"):
        hf.add_tokens(["else if"])
    hf.save_pretrained(tmp_path)
    for loaded in (hf, HFOpTokenizer.from_pretrained(tmp_path), OpTokenizer.from_pretrained(tmp_path)):
        assert loaded.encode("1<think>mod1", add_special_tokens=False) == [9, 13, 14, 9]
    assert (len(hf), sparse.vocab_size) == (15, 13)


def test_mistakes_are_not_ignored(tmp_path):
    with pytest.raises(ValueError, match="unknown mode"):
        OP.to_transformers()("1", mode="equation")
    OpTokenizer.build([], strict=True).to_transformers().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="'.' at position 1"):
        HFOpTokenizer.from_pretrained(tmp_path)(["1", "1.5"])
