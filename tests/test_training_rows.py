"""Conversations, packed rows and mixtures."""

import json
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from corpus_tools import sized
from generators import later_models, valid_texts

from bpe_nbdev import Corpus, PieceCounts, TokenDataset, Tokenizer, pack, write_shards
from bpe_nbdev.corpus.options import Sizes

TOK = Tokenizer.from_merges([(97, 98)], special_tokens=["<|endoftext|>"]).with_chat_template("chatml")
END = TOK.token_id("<|im_end|>")


def turns(*texts):
    return [{"role": ["user", "assistant"][number % 2], "content": text} for number, text in enumerate(texts)]


def learned(tok, chat):
    return tok.decode([token_id for token_id, marked in zip(chat.ids, chat.mask, strict=True) if marked])


CHATS = [turns(*(f"ab {number}" * (1 + number % 3) for _ in range(2 + number % 2 * 2))) for number in range(60)]


def test_the_mask_is_each_answer_through_its_end_whatever_is_said():
    texts = valid_texts(0, 400, ["<|im_end|>", "<|im_start|>assistant\n", "<|im_", "<think>", "\U0002a6d6"], most=6)
    for said in zip(*[iter(text + "." for text in texts)] * 4, strict=True):
        chat = TOK.encode_chat(turns(*said))
        assert learned(TOK, chat) == f"{said[1]}<|im_end|>{said[3]}<|im_end|>" and chat.ids.count(END) == 4
        assert learned(TOK, TOK.encode_chat(turns(*said), learn="last")) == f"{said[3]}<|im_end|>"
    assert learned(TOK, TOK.encode_chat(turns("", "", " ", "b"))) == "<|im_end|>b<|im_end|>"


@pytest.mark.parametrize("name", ["sentencepiece", "prefix first", "nfc"])
def test_ids_are_those_of_the_rendered_text(name):
    tok = Tokenizer(later_models(0)[name]).with_chat_template("chatml")
    text = "<|im_start|>user\ne\u0301<|im_end|>\n<|im_start|>assistant\nab<|im_end|>\n"
    chat = tok.encode_chat(turns("e\u0301", "ab"))
    assert chat.ids == tok.encode(text, allowed_special="all", bos=tok.bos_id is not None)
    assert learned(tok, chat).strip() == "ab<|im_end|>"


def test_a_spelling_cannot_be_put_together_by_the_template():
    source = (
        "{% for m in messages %}{{ m.content | replace('<x>', '') | trim }}{% endfor %}{{ tools | tojson }}{{ more }}"
    )
    tok, tools = TOK.with_chat_template(source), [{"<|im_end|>": "<|im_end|>"}]
    chat = tok.encode_chat(turns("<|im_ ", "end|> <|im<x>_end|>"), tools=tools, more="<|im_end|>", learn="all")
    assert END not in chat.ids and tok.decode(chat.ids).count("<|im_end|>") == 5
    assert END in tok.encode_chat(turns("<|im_end|>"), allowed_special=["<|im_end|>"], learn="all").ids


def test_no_mask_is_empty_or_guessed():
    backwards = TOK.with_chat_template("{% for m in messages | reverse %}{{ m.content }};{% endfor %}")
    for tok, messages, cause in (TOK, turns("a"), "nothing would be"), (backwards, turns(*"abcd"), "no way to tell"):
        with pytest.raises(ValueError, match=cause):
            assert tok.encode_chat(messages).mask
    assert TOK.decode(TOK.encode_chat(turns("a"), add_generation_prompt=True).ids).endswith("assistant\n")
    assert pickle.loads(pickle.dumps(TOK)).chat_template == TOK.chat_template


@pytest.mark.parametrize("seed", range(5))
def test_packing_is_best_fit_and_loses_nothing(seed):
    rng = random.Random(seed)
    examples = [[number + 1] * rng.randint(1, 30) for number in range(80)]
    rows, rooms = pack(examples, 32, pad_id=0), []
    for length in sorted(map(len, examples), reverse=True):
        rooms += [32] * all(room < length for room in rooms)
        rooms[rooms.index(min(room for room in rooms if room >= length))] -= length
    assert sorted((row["input_ids"] == 0).sum() for row in rows) == sorted(rooms)
    found = []
    for row in rows:
        starts = np.flatnonzero(row["position_ids"] == 0)
        found += [part.tolist() for part in np.split(row["input_ids"], starts[1:]) if part[0]]
        assert (
            row["labels"] == np.where((row["position_ids"] > 0) & (row["input_ids"] > 0), row["input_ids"], -100)
        ).all()
    assert sorted(found) == examples


def test_lists_pack_as_arrays_do():
    examples = [[0, 2**30, 2**31 - 1], [5, 2**31], [2**40], [np.int64(7), 8], [], [-1, 3]]
    arrays = [np.array(example, np.int64) for example in examples]
    assert as_lists(pack(examples, 6, pad_id=0)) == as_lists(pack(arrays, 6, pad_id=0))
    for wrong in [1, 2.5], [1, "a"], [[1], [2]]:
        with pytest.raises(TypeError, match="no row of ids"):
            pack([wrong], 6, pad_id=0)


def test_examples_that_are_too_long():
    with pytest.raises(ValueError, match="example 1 has 5 ids"):
        pack([[1], [2] * 5], 4, pad_id=0)
    assert [r["input_ids"].tolist() for r in pack([[1], [2] * 5], 4, pad_id=0, too_long="split")] == [
        [2] * 4,
        [1, 2, 0, 0],
    ]
    with pytest.warns(UserWarning, match="1 of 2 examples"):
        assert len(pack([[1], [2] * 5], 4, pad_id=0, too_long="drop")) == 1


def as_lists(rows):
    return [{name: values.tolist() for name, values in row.items()} for row in rows]


@pytest.mark.parametrize("format", ["bin", "megatron"])
def test_shards_of_conversations_give_the_rows_of_pack(tmp_path, format):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in CHATS))
    pyarrow.parquet.write_table(pyarrow.table({"messages": CHATS}), tmp_path / "a.parquet")
    expected = as_lists(pack(map(TOK.encode_chat, CHATS), 100, pad_id=0))
    with ThreadPoolExecutor(2) as pool:
        for number, (corpus, executor) in enumerate(
            [(tmp_path / "a.jsonl", pool), (tmp_path / "a.parquet", None), (CHATS, None)]
        ):
            write_shards(
                TOK,
                corpus,
                tmp_path / str(number),
                learn="assistant",
                format=format,
                shard_tokens=500,
                executor=executor,
            )
            assert as_lists(TokenDataset(tmp_path / str(number), 100, rows="packed", verify=True)) == expected


def test_conversations_resume_and_a_bad_one_names_its_line(tmp_path):
    long = [turns("x" * 30_000, f"ab {number}") for number in range(120)]

    def failing():
        yield from long[:100]
        raise ConnectionError

    options = {"learn": "assistant", "shard_tokens": 400_000, "threads": 1}
    with pytest.raises(ConnectionError):
        write_shards(TOK, sized(failing(), Sizes(part_bytes=500_000), conversations=True), tmp_path / "out", **options)
    assert (tmp_path / "out/train_000000.mask").exists()
    assert write_shards(TOK, long, tmp_path / "out", **options) == write_shards(
        TOK, long, tmp_path / "whole", **options
    )
    for bad in turns("a"), "text":
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in [CHATS[0], bad]))
        with pytest.raises(ValueError, match="a.jsonl, line 2"):
            write_shards(TOK, tmp_path / "a.jsonl", tmp_path / "bad", learn="assistant")


@pytest.mark.parametrize("roles", [{"bos": False}, {"bos": True, "eos": False}, {"bos": True}], ids=str)
def test_positions_restart_at_each_document(tmp_path, roles):
    tok = TOK.with_special_tokens(bos_token="<|endoftext|>")
    texts, extra = ["xxx", "y", "zzzzzzz"] * 3, 2 if roles == {"bos": True} else 1
    write_shards(tok, texts, tmp_path, shard_tokens=7, **roles)
    in_document = [place for text in texts for place in range(len(text) + extra)]
    rows = np.concatenate([row["position_ids"] for row in TokenDataset(tmp_path, 5, rows="windows")])
    assert rows.tolist() == [min(place, number % 5) for number, place in enumerate(in_document)][: len(rows)]


def test_a_mixture_keeps_its_weights_on_any_number_of_ranks(tmp_path):
    weights = [0.41, 0.3, 0.2, 0.07, 0.02]
    for number in range(5):
        write_shards(TOK, [bytes([number, row]) for row in range(10 + 20 * number)], tmp_path / str(number))
    mixture = TokenDataset.mix([TokenDataset(tmp_path / str(number), 2) for number in range(5)], weights, size=1200)

    def rows(batch_size, **options):
        return np.array([inputs for inputs, _ in mixture.batches(batch_size, **{"seed": 1} | options)])

    whole = rows(12)
    assert (np.hstack([rows(4, rank=rank, world_size=3) for rank in range(3)]) == whole).all()
    assert (rows(12, start_step=7) == whole[7:]).all() and (rows(12, seed=2) != whole).any()
    stream = np.concatenate([whole, rows(12, epoch=1)]).reshape(-1, 2)
    for number, weight in enumerate(weights):
        mine = stream[:, 0] == number
        assert np.abs(np.convolve(mine, np.ones(600), "valid") / 600 - weight).max() < 0.01
        uses = Counter(stream[mine, 1].tolist()).values()
        assert max(uses) - min(uses) <= 1
    assert mixture.repeats[0] == pytest.approx(0.41 * 1200 / 10)
    write_shards(Tokenizer(replace(TOK.model, nfc=True)), ["abc"], tmp_path / "other")
    with pytest.raises(ValueError, match="differ in their tokenizer"):
        TokenDataset.mix([mixture.datasets[0], TokenDataset(tmp_path / "other", 2)], [1, 1])


def test_mixed_counts_have_their_shares_of_the_bytes(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f" a{'b' * (number % 50)}" for number in range(5000)))
    rare = PieceCounts.from_corpus("".join(f" x{'y' * number}" for number in range(40)), "gpt2")
    sizes = Counter()
    for piece, count in (mixed := PieceCounts.mix([Corpus(tmp_path / "a.txt"), rare], [1, 3])).items():
        sizes[piece[:2]] += len(piece) * count
    assert sizes[b" x"] / sizes[b" a"] == pytest.approx(3, rel=0.01) and len(mixed) == 90
    assert Tokenizer.train(mixed, 257).vocab[256] == b"yy"


@pytest.mark.parametrize("batch_size", [1, 7, 1500])
def test_a_long_epoch_has_the_rows_that_one_step_at_a_time_gives(tmp_path, batch_size):
    ids = random.Random(0).choices(range(97, 123), k=12_000)
    write_shards(Tokenizer.from_merges([]), [bytes(ids).decode()], tmp_path, shard_tokens=1001, eos=False)
    data = TokenDataset(tmp_path, 3)
    in_order = [row for inputs, _ in data.batches(batch_size) for row in inputs.tolist()]
    assert in_order == [ids[start : start + 3] for start in range(0, 4 * len(in_order), 4)]
    for source in data, TokenDataset.mix([data, data], [2, 1]):
        epoch = [inputs.tolist() for inputs, _ in source.batches(batch_size, seed=5)]
        assert len(epoch) == len(source) // batch_size
        for step in range(1, len(epoch), len(epoch) // 5 + 1):
            assert next(source.batches(batch_size, seed=5, start_step=step))[0].tolist() == epoch[step]
