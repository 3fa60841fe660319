"""SentencePiece-style BPE, against the sentencepiece package."""

import io
import json
import pickle
import random
from pydoc_data.topics import topics

import pytest
import sentencepiece
import tokenizers
from generators import UNSTABLE, valid_texts
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from bpe_nbdev import Tokenizer, crosscheck, evaluate
from bpe_nbdev.training.anatomy import unreachable_ids

PROSE = topics["compound"].splitlines() + ["café 中文 été 中"] * 20
PARTS = [" ", " ", "  ", "▁", "a", "b", "the", "\n", "\t", "猫", "<0x41>", "<s>", "[INST]", "zorblat"]
SPACED = ["".join(random.Random(seed).choices(PARTS, k=seed % 7)) for seed in range(600)]
TEXTS = [*valid_texts(0, 150, UNSTABLE), *PROSE[:100], *SPACED]
RUSSIAN = ["Функция возвращает новый список, и не изменяет старый список. 日本語 the list"] * 9
LIKE_LLAMA = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}


def trained(folder, **options):
    file = io.BytesIO()
    settings = {"model_type": "bpe", "vocab_size": 600, "minloglevel": 2, "num_threads": 1} | LIKE_LLAMA | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(PROSE), model_writer=file, **settings)
    (folder / "small.model").write_bytes(file.getvalue())
    return folder / "small.model"


@pytest.fixture(scope="module")
def tok(tmp_path_factory):
    return Tokenizer.load(trained(tmp_path_factory.mktemp("model")))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_dummy_prefix": False},
        {"split_digits": True, "allow_whitespace_only_pieces": True},
        {"split_by_whitespace": False, "split_by_unicode_script": False},
        {"user_defined_symbols": ["ab", "▁the", "\n"], "control_symbols": ["[INST]"]},
        {"remove_extra_whitespaces": True},
        {"remove_extra_whitespaces": True, "add_dummy_prefix": False, "user_defined_symbols": ["a▁b", "▁▁", "<"]},
        {"bos_id": -1, "pad_id": 1, "character_coverage": 0.99},
    ],
    ids=str,
)
def test_small_models_agree(tmp_path, options):
    path = trained(tmp_path, **options)
    tok, theirs = Tokenizer.load(path), sentencepiece.SentencePieceProcessor(str(path))
    assert tok.encode_batch(TEXTS).tolist() == theirs.encode(TEXTS)
    # Where it squeezes, the package's decoder also drops the spaces that a ▁ at the start of a text has become.
    texts = [text.lstrip(" ▁") for text in TEXTS] if tok.model.squeeze_spaces else TEXTS
    assert tok.decode_batch(theirs.encode(texts)) == theirs.decode(theirs.encode(texts))
    assert tok.encode(b"a\xff\xe4\xb8b") == theirs.encode(b"a\xff\xe4\xb8b")
    assert crosscheck(tok, texts, ["sentencepiece"]) and crosscheck(tok, TEXTS, ["hf"])


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram", "hard_vocab_limit": False},
        {"byte_fallback": False},
        {"normalization_rule_name": "nmt_nfkc"},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=str,
)
def test_other_options_are_refused_by_name(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options)).replace("model_type", "Unigram")):
        Tokenizer.load(trained(tmp_path, **options))


def test_a_damaged_file_loads_or_is_a_value_error(tmp_path):
    data, rng, refused = trained(tmp_path).read_bytes(), random.Random(0), 0
    for _ in range(100):
        place = rng.randrange(len(data))
        (tmp_path / "bad.model").write_bytes(data[:place] + rng.choice([b"", rng.randbytes(1) + data[place + 1 :]]))
        try:
            Tokenizer.load(tmp_path / "bad.model")
        except ValueError:
            refused += 1
    assert refused > 50


def test_streaming_spans_and_pictures(tok):
    text = "été 猫 x"
    ids, stream = tok.encode(text), tok.stream_decoder()
    assert "".join(map(stream.step, ids)) == text == tok.decode(ids)
    assert "".join(text[start:end] for start, end in dict.fromkeys(tok.spans(text, "char"))) == text
    assert tok.explain(text).ids == [token.id for token in tok.show(text).tokens] == ids
    assert pickle.loads(pickle.dumps(tok)) == tok
    assert evaluate(tok, text).tokens == len(ids)
    assert tok.decode(tok.encode(text, dropout=1.0)) == text
    assert tok.token_id("▁the") == tok.token_id(" the") == tok.encode("the")[0]
    assert tok.token_id("a") == tok.encode("猫a")[-1]


@pytest.mark.parametrize("scripts", [None, ["Cyrillic"]], ids=str)
def test_extending_keeps_old_ids_and_exports(tok, scripts):
    new = tok.extend(RUSSIAN, tok.vocab_size + 40, scripts=scripts)
    assert new.vocab[: tok.vocab_size] == tok.vocab and new.vocab_size == tok.vocab_size + 40
    assert new.count(RUSSIAN[0]) < tok.count(RUSSIAN[0]) / 2
    assert (new.token_id("日") is None) == bool(scripts)
    assert unreachable_ids(new.model) == unreachable_ids(tok.model)
    for token_id, old_ids in new.new_token_spellings(tok).items():
        assert b"".join(map(tok.token_bytes, old_ids)) == new.token_bytes(token_id)
    assert crosscheck(new, TEXTS + RUSSIAN, ["c", "hf", "sentencepiece"])


def test_pruning_and_truncating(tok):
    for smaller, new_ids in tok.prune(PROSE[:50], 420), tok.truncate(420):
        assert smaller.vocab == [tok.vocab[old] for old in new_ids]
        assert smaller.decode_batch(smaller.encode_batch(TEXTS)) == tok.decode_batch(tok.encode_batch(TEXTS))
        assert crosscheck(smaller, TEXTS, ["hf"])


def test_llama2c_file_is_the_published_one(shared_data, tmp_path):
    tok = Tokenizer.load(shared_data / "llama2c/tokenizer.model")
    tok.export(tmp_path / "tokenizer.bin", "llama2c")
    assert (tmp_path / "tokenizer.bin").read_bytes() == (shared_data / "llama2c/tokenizer.bin").read_bytes()
    assert Tokenizer.load(tmp_path / "tokenizer.bin").encode(PROSE[2]) == tok.encode(PROSE[2])


@pytest.mark.parametrize("prefix", [True, False])
def test_squeezed_spaces_in_long_texts_spans_and_files(tmp_path, prefix):
    path = trained(tmp_path, remove_extra_whitespaces=True, add_dummy_prefix=prefix, user_defined_symbols=["a▁b"])
    tok, theirs = Tokenizer.load(path), sentencepiece.SentencePieceProcessor(str(path))
    rng = random.Random(0)
    long = "".join(rng.choices(["a", "b", " ", " ", "the ", "\n"], k=1_500_000))
    assert tok.encode_array(long, threads=3).tolist() == tok.encode(long)
    assert tok.encode(long[:20_000]) == theirs.encode(long[:20_000])
    for text in SPACED:
        spans = tok.spans(text, "char")
        assert len(spans) == len(tok.encode(text)) and all(start <= end for start, end in spans)
        covered = "".join(text[start:end] for start, end in dict.fromkeys(spans))
        assert covered.replace("▁", " ").split() == text.replace("▁", " ").split()
    assert all(tok.count(chunk.text) <= 20 for chunk in tok.chunks(long[:2000], 20))
    assert pickle.loads(pickle.dumps(tok)) == tok
    assert crosscheck(tok, SPACED, ["c"])
    for format in "gguf", "llama2c":
        with pytest.raises(ValueError, match="remove_extra_whitespaces"):
            tok.export(tmp_path / format, format)


def test_user_defined_pieces_reach_hugging_face_and_come_back(tmp_path):
    path = trained(tmp_path, user_defined_symbols=["zorblat", "b▁", "(|"], control_symbols=["[INST]"])
    tok = Tokenizer.load(path)
    for changed in tok, tok.extend(RUSSIAN, tok.vocab_size + 40), tok.with_tokens(["\t\n"]), tok.truncate(450)[0]:
        assert crosscheck(changed, TEXTS + RUSSIAN, ["hf"])
        changed.export(tmp_path / "hf", "hf", overwrite=True)
        assert Tokenizer.load(tmp_path / "hf").encode_batch(TEXTS).tolist() == changed.encode_batch(TEXTS).tolist()


def assert_as_in_tokenizers(tok, path):
    theirs = tokenizers.Tokenizer.from_file(str(path))
    rows = [row.ids for row in theirs.encode_batch(TEXTS, add_special_tokens=False)]
    assert tok.encode_batch(TEXTS, allowed_special="all").tolist() == rows
    assert tok.decode_batch(rows) == theirs.decode_batch(rows, skip_special_tokens=False)


def test_older_llama_files_whose_special_tokens_are_normalized(tok, tmp_path):
    tok.export(tmp_path, "hf")
    (tmp_path / "tokenizer_config.json").unlink()
    file = json.loads((tmp_path / "tokenizer.json").read_bytes())
    file["added_tokens"].append(file["added_tokens"][0] | {"id": 600, "content": "zorblat", "special": False})
    file["added_tokens"] = [token | {"normalized": True} for token in file["added_tokens"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    older = Tokenizer.load(tmp_path)
    assert older.special_tokens == tok.special_tokens
    assert_as_in_tokenizers(older, tmp_path / "tokenizer.json")
    assert crosscheck(older, TEXTS, ["hf", "c"])
    chat, template = [{"role": "user", "content": "a </s>"}], "<s>{{ messages[0].content }}</s>"
    ids = [each.with_chat_template(template).encode_chat(chat, learn="all").ids for each in (older, tok)]
    assert ids[0] == ids[1]
    older.export(tmp_path / "again", "hf")
    assert Tokenizer.load(tmp_path / "again").same_ids(older)


def test_a_tab_that_is_only_a_byte_merges_as_in_gemma(tmp_path):
    file = ModelProto.FromString(trained(tmp_path, add_dummy_prefix=False).read_bytes())
    assert "\t" not in [piece.piece for piece in file.pieces]
    for length in 2, 3, 4:
        file.pieces.add(piece="\t" * length, score=-1000 - length)
    (tmp_path / "tabs.model").write_bytes(file.SerializeToString())
    tok, texts = Tokenizer.load(tmp_path / "tabs.model"), [*SPACED, *("\t" * length for length in range(9))]
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "tabs.model"))
    assert tok.encode_batch(texts).tolist() == theirs.encode(texts)
    tok.export(tmp_path / "hf", "hf")
    assert "<0x09>" not in (tmp_path / "hf" / "tokenizer.json").read_text("utf-8")
    again = Tokenizer.load(tmp_path / "hf")
    assert_as_in_tokenizers(again, tmp_path / "hf" / "tokenizer.json")
    assert crosscheck(again.extend(RUSSIAN, again.vocab_size + 20), texts, ["c", "hf", "sentencepiece"])


@pytest.mark.parametrize("vocab_size", range(265, 271))
def test_runs_of_spaces_that_were_learned_keep_their_order(vocab_size):
    for text in "a    b        c" * 50, " " * 5000:
        tok = Tokenizer.train(text, vocab_size, byte_fallback=True)
        assert crosscheck(tok, [text, " " * 37 + "a" + " " * 7], ["sentencepiece"]).ok


def test_an_export_to_a_models_folder_leaves_no_other_vocabulary_in_it(tmp_path, tok):
    beside = trained(tmp_path).rename(tmp_path / "tokenizer.model")
    original = beside.read_bytes()
    tok.with_special_tokens(["<tool>"]).export(tmp_path, "hf")
    assert beside.read_bytes() == original  # the configuration lists added tokens

    extended = tok.extend(RUSSIAN, 620)
    extended.export(tmp_path, "hf", overwrite=True)
    theirs = sentencepiece.SentencePieceProcessor(str(beside))
    assert theirs.encode(RUSSIAN[0]) == extended.encode(RUSSIAN[0]) != tok.encode(RUSSIAN[0])

    with pytest.raises(ValueError, match="tokenizer.model holds another vocabulary.*remove it"):
        Tokenizer.train(PROSE, 300).export(tmp_path, "hf", overwrite=True)
    assert Tokenizer.load(tmp_path).vocab_size == 620
