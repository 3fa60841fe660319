"""With no options, shards and rows are what a model should be trained on."""

import json
import pickle
import random
import resource
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow
import pytest
from confinement import cap, exit_status
from conftest import ROOT
from shard_tools import END, contents, stories, write_json_lines

from bpe_nbdev import CharTokenizer, Corpus, TokenDataset, Tokenizer, WikiDataset, pack, write_shards
from bpe_nbdev.cli import main

TEXTS = stories(300)
TOK = Tokenizer.train(TEXTS, 300, special_tokens=[END])
WITH_BOS = Tokenizer.train(TEXTS, 300, special_tokens=[END], bos_token="<s>")
CHATML = TOK.with_chat_template("chatml")
KINDS = {"bpe": TOK, "with a BOS": WITH_BOS, "characters": CharTokenizer.build([*TEXTS, END])}


def ids_in(folder, pattern):
    return [token_id for path in sorted(folder.glob(pattern)) for token_id in np.fromfile(path, "<u2").tolist()]


def documents_in(folder, pattern, eos_id):
    ids = np.array(ids_in(folder, pattern))
    return [tuple(document.tolist()) for document in np.split(ids, np.flatnonzero(ids == eos_id) + 1)[:-1]]


def test_the_bos_follows_the_tokenizer(tmp_path):
    write_shards(WITH_BOS, TEXTS, tmp_path / "default")
    assert ids_in(tmp_path / "default", "*.bin") == WITH_BOS.encode_batch(TEXTS, bos=True, eos=True).ids.tolist()
    WITH_BOS.save(tmp_path / "tok.bpe")
    command = ["shard", str(tmp_path / "tok.bpe"), str(write_json_lines(tmp_path / "a.jsonl", TEXTS))]
    for flags, bos in ([], True), (["--no-bos"], False):
        assert main([*command, *flags, "-o", str(out := tmp_path / str(bos))]) == 0
        assert ids_in(out, "*.bin") == WITH_BOS.encode_batch(TEXTS, bos=bos, eos=True).ids.tolist()


def test_a_wiki_dataset_counts_the_bos_that_it_serves(tmp_path):
    (tmp_path / "a.txt").write_text("the cat\n" * 50)
    data = WikiDataset(tmp_path, 6, 4, tokenizer=WITH_BOS)
    assert next(iter(data.tokens_ds()))[0][0, 0] == WITH_BOS.bos_id
    assert sum(len(inputs) for inputs, _ in data.tokens_ds()) == data.stat(6).samples


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("threads", [1, 3])
def test_no_validation_document_is_in_training(kind, threads, tmp_path):
    rng, tok = random.Random(threads), KINDS[kind]
    long = [" ".join(rng.choices(TEXTS, k=9000)) for _ in range(3)]  # each is encoded in several runs
    texts = rng.sample([*TEXTS, *TEXTS[:150], *long, *long], 456)
    corpus = write_json_lines(tmp_path / "a.jsonl", texts)
    write_shards(tok, corpus, out := tmp_path / "out", validation_fraction=0.4, shard_tokens=50_000, threads=threads)
    train, held_out = (documents_in(out, f"{part}_*.bin", tok.eos_id) for part in ("train", "val"))
    assert set(train).isdisjoint(held_out) and 0.3 < len(held_out) / len(texts) < 0.5
    before = [tok.bos_id] if kind == "with a BOS" else []
    assert Counter(train + held_out) == Counter((*before, *tok.encode(text), tok.eos_id) for text in texts)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fraction", [0.001, 0.999])
def test_a_side_with_no_document_is_an_error_that_leaves_the_folder_free(kind, fraction, tmp_path):
    with pytest.raises(ValueError, match="got none of these 2"):
        write_shards(KINDS[kind], [" ".join(TEXTS)] * 2, tmp_path, validation_fraction=fraction, shard_tokens=900)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_begun_folder_keeps_its_choices_and_a_new_one_takes_the_defaults(release, tmp_path):
    pins = ROOT / "tests" / "released" / release
    tok, corpus = Tokenizer.load(pins / "llama3.bpe"), Corpus(pins / "corpus.jsonl", field="body", errors="replace")
    options = {"format": "megatron", "shard_tokens": 200, "validation_fraction": 0.2, "allowed_special": "all"}
    write = partial(write_shards, tok, corpus, **options)
    old = write(shutil.copytree(pins / "unfinished.resumable", tmp_path / "old"))
    new = write(tmp_path / "new")
    assert (old["bos_id"], new["bos_id"], new["validation_by"]) == (None, tok.bos_id, "content")
    assert write(tmp_path / "asked", bos=False, validation_by="position")["shards"] == old["shards"]
    assert write(tmp_path / "new") == new


def test_nanogpt_gets_the_files_that_it_opens(tmp_path):
    options = {"format": "nanogpt", "validation_fraction": 0.1, "shard_tokens": 100}
    with ThreadPoolExecutor(2) as pool:
        manifest = write_shards(TOK, TEXTS, out := tmp_path / "out", executor=pool, **options)
    assert sorted(contents(out)) == ["manifest.json", "meta.pkl", "train.bin", "val.bin"]
    assert pickle.loads((out / "meta.pkl").read_bytes())["vocab_size"] == TOK.vocab_size
    found = documents_in(out, "train.bin", TOK.eos_id) + documents_in(out, "val.bin", TOK.eos_id)
    assert sorted(found) == sorted(tuple(TOK.encode(text, eos=True)) for text in TEXTS)
    assert TokenDataset(out, 50, verify=True)[0][0].tolist() == ids_in(out, "train.bin")[:50]
    assert write_shards(TOK, TEXTS, out, **options) == manifest


@pytest.mark.parametrize(
    ("tok", "options", "cause"),
    [
        (TOK.with_special_tokens({"<far>": 65_536}), {}, "16-bit"),
        (TOK, {"dtype": "uint32"}, "16-bit"),
        (TOK, {"validation_fraction": 0}, "val.bin"),
        (CHATML, {"learn": "assistant"}, "no masks"),
    ],
)
def test_what_nanogpt_would_misread_is_refused(tok, options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        write_shards(tok, [], tmp_path, **{"format": "nanogpt", "validation_fraction": 0.1} | options)
    assert contents(tmp_path) == {}


def long_prompts(seed):
    rng = random.Random(seed)
    return [
        [
            {"role": "user", "content": "q" * rng.randint(1, 200)},
            {"role": "assistant", "content": "z" * rng.randint(1, 9)},
        ]
        for _ in range(30)
    ]


@pytest.mark.parametrize("rows", ["pairs", "windows", "packed", "pack"])
def test_only_answers_are_learned_and_every_row_has_some(rows, tmp_path):
    chats = long_prompts(rows)
    write_shards(CHATML, chats, tmp_path, learn="assistant", shard_tokens=700)
    if rows == "pack":
        data = pack(map(CHATML.encode_chat, chats), 24, pad_id=0, too_long="split")
    else:
        data = TokenDataset(tmp_path, 24, too_long="split", **{} if rows == "pairs" else {"rows": rows})
    labels = np.array([row[1] if rows == "pairs" else row["labels"] for row in data])
    assert (labels != -100).any(axis=1).all()
    assert set(labels.ravel().tolist()) == {-100, ord("z"), CHATML.token_id("<|im_end|>")}
    answered = sum(len(chat[1]["content"]) for chat in chats)
    lost = 0 if rows.startswith("pack") else len(labels) + 9  # a window's first id, and what is after the last window
    assert answered - lost <= (labels == ord("z")).sum() <= answered


def test_examples_bring_their_own_labels():
    ids, learned = [5, 6, 7, 8], [0, 0, 1, 1]
    for example in (
        {"input_ids": ids, "labels": [-100, -100, 7, 8]},
        {"input_ids": np.array(ids), "assistant_masks": learned},
        {"input_ids": ids, "completion_mask": learned, "text": "ignored"},
        {"input_ids": [0, *ids], "labels": [0, -100, -100, 7, 8], "attention_mask": [0, 1, 1, 1, 1]},
    ):
        (row,) = pack([example], 5, pad_id=1)
        assert (row["input_ids"].tolist(), row["labels"].tolist()) == ([*ids, 1], [-100, -100, 7, 8, -100])
    for labels, cause in ([6, 7, 8, -100], "do not shift"), ([5], "4 ids and 1 labels"):
        with pytest.raises(ValueError, match=f"example 1: .*{cause}"):
            pack([ids, {"input_ids": ids, "labels": labels}], 5, pad_id=1)


def test_packed_rows_reach_no_model_without_the_collator(tmp_path):
    class Network:
        def __call__(self, *arguments, **keywords):
            return len(keywords)

    write_shards(TOK, TEXTS, tmp_path)
    windows, packed = (TokenDataset(tmp_path, 400, rows=rows) for rows in ("windows", "packed"))
    row = pack([[1, 2], [3, 4]], 4, pad_id=0)[0]
    for batch in row, windows[0], next(packed.batches(2)), TokenDataset.mix([windows, packed], [1, 1])[0]:
        moved = {name: values.copy() for name, values in pickle.loads(pickle.dumps(batch)).items()}
        with pytest.raises(ValueError, match="collator"):
            Network()(**moved)
        assert Network()(ids=moved["input_ids"], positions=moved["position_ids"]) == 2
    with pytest.raises(ValueError, match="collator"):
        pyarrow.Table.from_pylist([row])
    assert json.dumps(list(row)) == '["input_ids", "labels", "position_ids"]'


def numbered_rows(folder, source, count, **options):
    """A dataset whose rows spell out its number and their own."""
    tok = Tokenizer.from_merges([], special_tokens=[END])
    write_shards(tok, [bytes([source, *divmod(row, 256)]) for row in range(count)], folder / str(source), **options)
    return TokenDataset(folder / str(source), 3)


@pytest.mark.parametrize("seed", range(6))
def test_a_mixture_read_by_index_serves_every_row(seed, tmp_path):
    rng = random.Random(seed)
    sizes = [1000, 100] if seed == 0 else [rng.randint(1, 120) for _ in range(seed)]
    weights = [rng.randint(1, 9) if seed else 1 for _ in sizes]
    datasets = [numbered_rows(tmp_path, source, size) for source, size in enumerate(sizes)]
    mixture = TokenDataset.mix(datasets, weights)
    rows = [tuple(mixture[index][0]) for index in range(len(mixture))]
    assert len(set(rows)) == sum(sizes) > len(set(rows[:-1]))
    short, seen = TokenDataset.mix(datasets, weights, size=10), []
    for epoch in range(3):
        short.set_epoch(epoch)
        seen += [tuple(inputs) for inputs, _ in short]
    assert seen[: len(rows)] == rows[:30]


def test_any_number_of_shards_needs_few_open_files(tmp_path):
    datasets = [numbered_rows(tmp_path, source, 60, shard_tokens=4) for source in range(3)]

    def read_all():
        cap(resource.RLIMIT_NOFILE, 48)
        assert len({tuple(inputs) for inputs, _ in TokenDataset.mix(datasets, [1, 1, 1])}) == 180

    assert exit_status(read_all) == 0


def test_peek_refuses_another_tokenizer(tmp_path, capsys):
    write_shards(TOK.with_special_tokens(bos_token=END), TEXTS, tmp_path / "out", bos=True)
    for tok, status in (TOK, 0), (Tokenizer.train(TEXTS[:90], 300, special_tokens=[END]), 1):
        tok.save(tmp_path / "tok.bpe")
        assert main(["peek", str(tmp_path / "out"), "--tokenizer", str(tmp_path / "tok.bpe")]) == status
    assert "another tokenizer" in capsys.readouterr().err
