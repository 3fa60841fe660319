import gc
import statistics

import numpy as np
import pytest
import sentencepiece
from shard_tools import stories

from bpe_nbdev import Tokenizer, WikiDataset

LINES = [text.replace("\n", " ") for text in stories(120)]
KINDS = ["bpe", "sentence_piece", "character"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "wiki" / "b").mkdir(parents=True)
    (tmp_path / "wiki" / "b" / "2.txt").write_bytes("\r\n \r\n".join(LINES[70:]).encode("utf-16"))
    (tmp_path / "wiki" / "a.txt").write_text("\n".join(LINES[:70]) + "\n\n", "utf-8")
    return tmp_path / "wiki"


def as_lists(batches):
    return [(inputs.tolist(), targets.tolist()) for inputs, targets in batches]


@pytest.mark.parametrize("kind", KINDS)
def test_batches_and_statistics(folder, tmp_path, kind):
    data = WikiDataset(folder, 9, 7, 2, "*.txt", kind, vocab_size=310)
    bundle = data.tokenizer_bundle()
    assert bundle is data.tokenizer_bundle()
    assert list(data.doc_ds()) == list(data.doc_ds()) == LINES
    documents = [bundle.tokenizer.encode(line) for line in LINES]
    assert list(map(bundle.decode, documents)) == LINES
    ids = [token_id for document in documents for token_id in (*document, bundle.end_of_text)]
    assert max(ids) < bundle.vocab_size <= 310
    windows = np.reshape(ids[: len(ids) // 10 * 10], (-1, 10))
    expected = as_lists((rows[:, :-1], rows[:, 1:]) for rows in np.split(windows, range(7, len(windows), 7)))
    batches = data.tokens_ds()
    assert as_lists(batches) == as_lists(batches) == expected
    assert (as_lists(data.tokens_ds("validation")), as_lists(data.tokens_ds("train"))) == (expected[:2], expected[2:])

    lengths, characters = list(map(len, documents)), sum(map(len, LINES))
    assert vars(data.stat(9)) == {
        "documents": 120, "characters": characters, "tokens": sum(lengths), "mean_characters": characters / 120,
        "mean_tokens": sum(lengths) / 120, "longest": max(lengths), "median": statistics.median(lengths),
        "samples": len(windows),
    }  # fmt: skip
    assert str(data.stat()).splitlines()[-1].split() == ["samples", "120"]

    bundle.tokenizer.save(tmp_path / "saved")
    for tokenizer in bundle.tokenizer, tmp_path / "saved", str(tmp_path / "saved"):
        assert as_lists(WikiDataset(folder, 9, 7, tokenizer_type=kind, tokenizer=tokenizer).tokens_ds()) == expected


def test_a_sentencepiece_model_without_the_end_of_text_piece(folder, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_prefix=tmp_path / "own", vocab_size=45, minloglevel=2
    )
    processor = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "own.model"))
    data = WikiDataset(folder, 60, tokenizer_type="sentence_piece", tokenizer=processor)
    expected = [token_id for line in LINES for token_id in (*processor.encode(line), processor.eos_id())]
    assert as_lists(data.tokens_ds())[0][0][0] == expected[:60]
    for wrong in folder / "a.txt", tmp_path / "empty":
        wrong.touch()
        with pytest.raises(ValueError, match="not a SentencePiece model"):
            WikiDataset(folder, tokenizer_type="sentence_piece", tokenizer=wrong).tokenizer_bundle()


def test_temporary_shards_last_as_long_as_their_batches(folder, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("HOME", str(tmp_path))
    batches = iter(WikiDataset("~/wiki", 8, tokenizer_type="character").tokens_ds())
    gc.collect()
    assert next(batches)[0].shape == (32, 8)
    del batches
    gc.collect()
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_shard_folder_serves_the_next_run(folder, tmp_path, kind):
    first, second = (
        WikiDataset(folder, 8, tokenizer_type=kind, vocab_size=300, shard_dir=tmp_path / "ids") for _ in "12"
    )
    assert as_lists(first.tokens_ds()) == as_lists(second.tokens_ds())


def test_mistakes(folder):
    for name, value in ("sequence_length", 0), ("batch_size", -1), ("validation_batches", -1), ("tokenizer_type", "x"):
        with pytest.raises(ValueError, match=name):
            WikiDataset(folder, **{name: value})
    with pytest.raises(FileNotFoundError, match="md"):
        WikiDataset(folder, glob_pattern="*.md").doc_ds()
    with pytest.raises(ValueError, match="no end-of-text id"):
        WikiDataset(folder, tokenizer=Tokenizer.from_merges([])).tokens_ds()
    assert list(WikiDataset(folder, 10**6, tokenizer_type="character").tokens_ds()) == []
