"""Other programs' files load with those programs' ids, or are refused by name."""

import gc
import json
import random
import socket
import struct
import sys
from base64 import b64encode
from unittest import mock

import pytest
import regex
import tiktoken
import tokenizers
from generators import valid_texts
from tokenizers import AddedToken, Regex, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from bpe_nbdev import Tokenizer, crosscheck, without_speed_up
from bpe_nbdev.core.normalizing import normalise
from bpe_nbdev.core.splitting import PATTERNS
from bpe_nbdev.formats.gguf import ARRAY, STRING, Value, pack_keys, read_keys
from bpe_nbdev.formats.ranks import model_from_ranks

TEXTS = [text.replace("\U000323b0", "") for text in valid_texts(0, 150, ["<s>", " <m> ", "word", "e\u0301"])]
NO_REGEX = pre.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2 = pre.ByteLevel(add_prefix_space=False)
BYTES = [bytes([byte]) for byte in range(256)]


def splitting(*patterns, behavior="isolated", invert=False):
    return pre.Sequence([*(pre.Split(Regex(pattern), behavior, invert) for pattern in patterns), NO_REGEX])


def trained_by_hf(pre_tokenizer=GPT2, **options):
    theirs = tokenizers.Tokenizer(models.BPE(**options))
    theirs.pre_tokenizer = pre_tokenizer
    alphabet = pre.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=700, initial_alphabet=alphabet, special_tokens=["<s>"], show_progress=False
    )
    theirs.train_from_iterator(TEXTS, trainer)
    return theirs


def assert_same_ids(tok, theirs):
    for special in True, False:
        theirs.encode_special_tokens = not special
        ours = tok.encode_batch(TEXTS, allowed_special="all" if special else ()).tolist()
        assert ours == [row.ids for row in theirs.encode_batch(TEXTS, add_special_tokens=False)]


def loaded(theirs, folder):
    theirs.save(str(folder / "tokenizer.json"))
    return Tokenizer.load(folder)


@pytest.fixture(scope="module")
def file_text():
    return trained_by_hf().to_str()


@pytest.fixture
def file(file_text):
    return json.loads(file_text)


def load_json(folder, file, **others):
    for name, value in {"tokenizer": file, **others}.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    return Tokenizer.load(folder)


@pytest.mark.parametrize(
    ("pre_tokenizer", "name"),
    [
        (GPT2, "gpt2"),
        (pre.ByteLevel(add_prefix_space=True), "gpt2"),
        (NO_REGEX, "none"),
        (pre.Sequence([pre.Digits(individual_digits=True), GPT2]), "smollm"),
        (pre.Sequence([pre.Digits(individual_digits=False), GPT2]), "custom + gpt2"),
        (pre.Sequence([pre.Split(" a", "isolated"), NO_REGEX]), "custom"),
        (splitting(*PATTERNS["llama3"]), "llama3"),
        (splitting(*PATTERNS["o200k"], behavior="removed", invert=True), "o200k"),
        (splitting(PATTERNS["llama3"][0].replace("{1,3}", "{1,3}+")), "custom"),
        (
            splitting(r"\p{N}{1,3}", "[一-龥぀-ゟ]+", r"[!\[\]^_-][A-Za-z]+| ?[\p{P}\p{S}]+|\s+$"),
            "superword + custom + custom",
        ),
    ],
)
def test_pre_tokenizers(tmp_path, pre_tokenizer, name):
    theirs = trained_by_hf(pre_tokenizer)
    tok = loaded(theirs, tmp_path)
    assert f"split {name}," in repr(tok)
    assert_same_ids(tok, theirs)
    tok.export(tmp_path / "again", "hf")
    assert_same_ids(tok, tokenizers.Tokenizer.from_file(str(tmp_path / "again" / "tokenizer.json")))


def test_a_case_blind_group_of_plain_words_matches_what_it_matches_there(tmp_path):
    rng, followed = random.Random(0), 0
    letters = [*"sStTfFiIlkK'c", *"ſßẞﬅﬆﬀﬁﬂﬃﬄİı\u212a\u0307"]
    for number in range(60):
        words = ["".join(rng.choices([*"sStfFiIlk'c", "[sk]"], k=rng.randint(1, 4))) for _ in range(2)]
        pattern = f"(?i:{'|'.join(words)})" if number else "(?i:'s|'clock)"
        text = "".join(rng.choices([*letters, *words, *map(str.upper, words)], k=3000))
        theirs = tokenizers.Tokenizer(models.BPE())
        theirs.pre_tokenizer = splitting(pattern)
        theirs.train_from_iterator([text], trainers.BpeTrainer(vocab_size=150, show_progress=False))
        ours = Tokenizer.train(text, 400, split=regex.compile(pattern))
        assert crosscheck(ours, [text], ["hf", "tiktoken"]), pattern
        try:
            assert loaded(theirs, tmp_path).encode(text) == theirs.encode(text).ids, pattern
            followed += 1
        except ValueError as error:
            assert "read differently" in str(error) and number
    assert followed > 45


def test_added_tokens_nfc_and_ignore_merges(tmp_path):
    theirs = trained_by_hf(ignore_merges=True)
    theirs.normalizer = normalizers.Sequence([normalizers.NFC()])
    theirs.add_special_tokens([AddedToken("<m>", lstrip=True, rstrip=True)])
    theirs.add_tokens([AddedToken("word", single_word=True), "   ", "é!"])
    assert_same_ids(loaded(theirs, tmp_path), theirs)


def test_nfc_on_every_character():
    characters = [chr(code) for code in [*range(0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FB00)]]
    text = "".join(f"a{character}\u0334 a\u0345{character}\u0307 " for character in characters)
    text += normalizers.NFD().normalize_str("".join(characters))
    assert normalise(text).split(" ") == normalizers.NFC().normalize_str(text).split(" ")


def test_shuffled_ids_gaps_and_every_merge_of_a_token(tmp_path, file):
    names = list(file["model"]["vocab"])
    vocab = dict(zip(names, random.Random(0).sample(range(2000), len(names)), strict=True))
    merges = [f"{n[:i]} {n[i:]}" for n in names for i in range(1, len(n)) if n[:i] in vocab and n[i:] in vocab]
    file["model"] |= {"vocab": vocab, "merges": merges + merges[:5]}
    file["added_tokens"][0]["id"] = vocab["<s>"]
    assert_same_ids(load_json(tmp_path, file), tokenizers.Tokenizer.from_str(json.dumps(file)))


def added(content, token_id, **flags):
    return {"id": token_id, "content": content, "special": False, "normalized": False} | flags


@pytest.mark.parametrize(
    ("part", "value", "reason"),
    [
        ("normalizer", {"type": "NFKD"}, "normalizer 'NFKD'"),
        ("pre_tokenizer", {"type": "Metaspace"}, "byte_fallback"),
        ("pre_tokenizer", None, "byte_fallback"),
        ("pre_tokenizer", pre.Sequence([pre.Whitespace(), GPT2]), "'Whitespace'"),
        ("pre_tokenizer", pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)]), "add_prefix_space"),
        ("pre_tokenizer", splitting("a", behavior="removed", invert=True), "'Removed'"),
        ("pre_tokenizer", splitting(r"\h+"), "read differently"),
        ("model", {"type": "WordPiece"}, "WordPiece"),
        ("model", {"type": "Unigram", "vocab": []}, "Unigram"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"merges": ["a b c"]}, "merge 1"),
        ("model", {"vocab": {"a": 1, "b": 1, "<s>": 0}}, "share the id 1"),
        ("model", {"vocab": {"a": 10**12, "<s>": 0}}, "id of 'a'"),
        ("model", {"vocab": None}, "not laid out"),
        ("added_tokens", [added("<x>", 60000)], "listed as id 60000"),
        ("added_tokens", [added("<s>", 0, special=True), added("s>>", 700)], "hides"),
        ("added_tokens", [added("<s>", 0, rstrip=True), added(" \n", 700)], "swallowed"),
    ],
)
def test_what_would_change_ids_is_refused_by_name(tmp_path, file, part, value, reason):
    value = json.loads(value.__getstate__()) if isinstance(value, pre.PreTokenizer) else value
    file[part] = file[part] | value if part == "model" else value
    with pytest.raises(ValueError, match=reason):
        load_json(tmp_path, file)


def test_what_travels_with_the_vocabulary_survives(tmp_path):
    theirs = trained_by_hf()
    theirs.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    templates = [{"name": "default", "template": "{{ é }}"}, {"name": "tools", "template": "{{ 2 }}"}]
    config = {"chat_template": templates, "model_max_length": 77, "padding_side": "left", "pad_token": "<pad>"}
    config |= {"eos_token": {"content": "</s>"}, "added_tokens_decoder": {"700": {"content": "</s>", "special": True}}}
    tok = load_json(tmp_path, json.loads(theirs.to_str()), tokenizer_config=config)
    assert (tok.bos_id, tok.eos_id, tok.pad_id) == (0, 700, 701)
    tok.save(tmp_path / "tok.bpe")
    Tokenizer.load(tmp_path / "tok.bpe").export(tmp_path / "hf", "hf")
    assert Tokenizer.load(tmp_path / "hf") == tok
    tok.export(tmp_path / "tok.gguf", "gguf")
    Tokenizer.load(tmp_path / "tok.gguf").export(tmp_path / "via gguf", "hf")
    for folder in tmp_path / "hf", tmp_path / "via gguf":
        written = json.loads((folder / "tokenizer_config.json").read_bytes())
        assert (written["chat_template"], written["model_max_length"], written["pad_token"]) == (templates, 77, "<pad>")
        assert tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode("a").ids == theirs.encode("a").ids


def test_an_older_tokenizers_files_do_not_outlive_it(tmp_path, file):
    load_json(tmp_path, file, special_tokens_map={"eos_token": "<old>"})
    tok = Tokenizer.from_merges([(97, 98)], split="gpt2")
    with pytest.raises(ValueError, match="already exists"):
        tok.export(tmp_path, "hf")
    tok.export(tmp_path, "hf", overwrite=True)
    assert "<old>" not in (tmp_path / "special_tokens_map.json").read_text()
    assert Tokenizer.load(tmp_path) == tok


def test_chat_templates_in_files_are_replaced_or_refused(tmp_path, file):
    templates = [{"name": "default", "template": "new"}, {"name": "tools", "template": "new tools"}]
    tok, folder = load_json(tmp_path, file, tokenizer_config={"chat_template": templates}), tmp_path / "model"
    (folder / "additional_chat_templates").mkdir(parents=True)
    (folder / "chat_template.jinja").write_text("old")
    with pytest.raises(ValueError, match="would overrule"):
        tok.export(folder, "hf", overwrite=True)
    (folder / "additional_chat_templates" / "tools.jinja").write_text("old tools")
    tok.export(folder, "hf", overwrite=True)
    assert Tokenizer.load(folder) == tok


def test_an_added_token_outside_the_vocabulary_counts_on_from_its_size(tmp_path, file):
    flags = {"lstrip": False, "rstrip": False, "single_word": False}
    file["model"]["vocab"]["<far>"] = 900
    file["added_tokens"] += [added("<far>", 900, **flags), added("<new>", 701, **flags)]
    theirs = tokenizers.Tokenizer.from_str(json.dumps(file))
    assert load_json(tmp_path, file).encode("<far><new>") == theirs.encode("<far><new>").ids == [900, 701]


def test_tokens_that_only_the_configuration_names_get_transformers_ids(tmp_path, file):
    config = {"additional_special_tokens": ["<x>"], "mask_token": "<m>", "pad_token": "<p>", "unk_token": "<u>"}
    tok = load_json(tmp_path, file, tokenizer_config=config)
    assert tok.encode("<u><p><m><x>", allowed_special="all") == [700, 701, 702, 703]


def test_the_pair_of_files_keeps_its_habit_of_adding_bos(tmp_path):
    theirs = trained_by_hf()
    theirs.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "<s>", "add_bos_token": true}')
    Tokenizer.load(tmp_path).export(tmp_path / "hf", "hf")
    exported = tokenizers.Tokenizer.from_file(str(tmp_path / "hf" / "tokenizer.json"))
    assert exported.encode("a").ids == [0, *theirs.encode("a").ids]


def test_the_pair_of_files(tmp_path):
    theirs = trained_by_hf()
    theirs.model.save(str(tmp_path), "toy")
    for name in "toy-vocab.json", "toy-merges.txt":
        assert_same_ids(Tokenizer.load(tmp_path / name, special_tokens={"<s>": 0}), theirs)
    (tmp_path / "config.json").write_text('{"model_type": "something new"}')
    with pytest.raises(ValueError, match="name the split"):
        Tokenizer.load(tmp_path / "toy-vocab.json")
    (tmp_path / "toy-merges.txt").unlink()
    with pytest.raises(ValueError, match="toy-merges.txt is missing"):
        Tokenizer.load(tmp_path / "toy-vocab.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_again_by_an_editor(tmp_path, monkeypatch, encoding):
    theirs = trained_by_hf()
    loaded(theirs, tmp_path).export(tmp_path / "ranks", "tiktoken")
    theirs.model.save(str(tmp_path))
    (tmp_path / "minbpe").write_text("minbpe v1\n\n1\n<s> 257\n97 98\n")
    monkeypatch.setattr(socket, "socket", None)  # nor does loading need a network
    before = {path: Tokenizer.load(path, split="gpt2") for path in tmp_path.iterdir()}
    for path in before:
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert {path: Tokenizer.load(path, split="gpt2") for path in before} == before


def test_spaces_after_merges(tmp_path):
    trained_by_hf().model.save(str(tmp_path))
    before, merges = Tokenizer.load(tmp_path), tmp_path / "merges.txt"
    merges.write_bytes(merges.read_bytes().replace(b"\n", b" \n") + b"  \n")
    assert Tokenizer.load(tmp_path) == before


def test_tekken_in_any_order_of_keys_but_not_of_ranks(tmp_path):
    tokens, path = [*BYTES, b"ab", b"cd"], tmp_path / "tekken.json"
    vocab = [{"rank": rank, "token_bytes": b64encode(token).decode()} for rank, token in enumerate(tokens)]
    config = {"pattern": r"\S+|\s+", "default_num_special_tokens": 20, "default_vocab_size": 278}
    path.write_text(json.dumps({"vocab": vocab, "config": config}))
    assert Tokenizer.load(path).encode("abcd") == [276, 277]
    path.write_text(json.dumps({"config": config, "vocab": [*vocab[:256], vocab[257], vocab[256]]}))
    with pytest.raises(ValueError, match="rank 257 stands where 256 belongs"):
        Tokenizer.load(path)


@pytest.mark.parametrize("seed", range(20))
def test_any_rank_file_gives_tiktokens_ids(tmp_path, seed):
    rng = random.Random(seed)
    tokens = BYTES + sorted({"".join(rng.choices("abc", k=rng.randint(2, 5))).encode() for _ in range(40)})
    ranks = dict(zip(tokens, rng.sample(range(400), len(tokens)), strict=True))
    (tmp_path / "ranks").write_bytes(b"".join(b"%b %d\n" % (b64encode(token), rank) for token, rank in ranks.items()))
    with pytest.raises(ValueError, match="name the split with split="):
        Tokenizer.load(tmp_path / "ranks")
    tok = Tokenizer.load(tmp_path / "ranks", split="gpt2")
    theirs = tiktoken.Encoding("", pat_str=PATTERNS["gpt2"][0], mergeable_ranks=ranks, special_tokens={})
    text = "\n".join("".join(rng.choices("abc", k=rng.randint(1, 12))) for _ in range(500))
    assert tok.encode(text) == theirs.encode(text) == without_speed_up(tok.to_tiktoken()).encode(text)
    assert model_from_ranks(tok.vocab, large_group=1).merges.tolist() == tok.model.merges.tolist()


def test_an_empty_token_as_in_whispers_rank_file_is_an_unused_id(tmp_path):
    Tokenizer.from_merges([(97, 98)], split="gpt2").export(tmp_path / "ranks", "tiktoken")
    with (tmp_path / "ranks").open("a") as ranks:
        ranks.write("= 257\n")
    tok = Tokenizer.load(tmp_path / "ranks", split="gpt2", special_tokens=["<|endoftext|>"])
    assert (tok.encode("ab"), tok.vocab[257], tok.eos_id) == ([256], b"", 258)


def test_the_cl100k_file_is_known_and_keeps_its_split_in_hugging_face(shared_data, tmp_path):
    tok = Tokenizer.load(shared_data / "openai-ranks" / "cl100k_base.tiktoken")
    assert (tok.encode(".data"), tok.eos_id, tok.vocab_size) == ([2245], 100257, 100277)
    tok.export(tmp_path, "hf")
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("2023").ids == [2366, 18]


def test_gpt2s_cases(shared_data):
    tok = Tokenizer.load(shared_data / "openai-ranks" / "r50k_base.tiktoken")
    assert tok.encode("^" * 1_000_000) == [39397] * 250_000
    for text in b" " * 1_000_000 + b"x", b"a\xffb":
        assert tok.decode_bytes(tok.encode(text)) == text
    assert tok.encode(b"a\xffb") == [64, 187, 65]
    assert list(map(tok.stream_decoder().step, [47249, 222])) == ["", "😀"]
    assert tok.spans("a😀b") == [(0, 1), (1, 4), (4, 5), (5, 6)]
    assert tok.spans("a😀b", "char") == [(0, 1), (1, 2), (1, 2), (2, 3)]


def test_minbpe(tmp_path):
    path = tmp_path / "toy.model"
    gpt4 = (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
    )
    path.write_text(f"minbpe v1\n{gpt4}\n1\n<|endoftext|> 1000\n97 97\n256 97\n257 98\n")
    tok = Tokenizer.load(path)
    assert tok.model.split == ("llama3",)
    assert tok.encode("aaabdaaabac<|endoftext|>", allowed_special="all") == [258, 100, 258, 97, 99, 1000]
    for text, reason in [
        ("0\n97 x\n", "line 4"),
        ("2\n<s> 256\n", "promises 2"),
        ("0\n97 300\n", "300"),
        ("", "count"),
    ]:
        path.write_text(f"minbpe v1\n\n{text}")
        with pytest.raises(ValueError, match=reason):
            Tokenizer.load(path)


def test_gguf_is_read_without_its_weights_and_no_split_is_guessed(tmp_path):
    tok, path = Tokenizer.from_merges([(97, 98)], split="smollm", special_tokens={"<s>": 300}), tmp_path / "a.gguf"
    tok = tok.with_special_tokens(bos_token="<s>", eos_token="<s>")
    tok.export(path, "gguf")
    keys = read_keys(path)
    with path.open("ab") as file:
        file.truncate(1 << 36)  # sparse, and far more than could be read
    assert Tokenizer.load(path) == tok
    for key, value, reason in [("model", "llama", "byte_fallback"), ("pre", "unheard-of", "split=")]:
        path.write_bytes(pack_keys(keys | {f"tokenizer.ggml.{key}": Value(STRING, value)}))
        with pytest.raises(ValueError, match=reason):
            Tokenizer.load(path)
    assert Tokenizer.load(path, split="smollm") == tok


def test_gguf_may_have_several_empty_tokens_but_no_other_twice(tmp_path):
    path = tmp_path / "a.gguf"
    tok = Tokenizer.from_merges([], split="gpt2", special_tokens={"<s>": 258})
    tok.with_special_tokens(bos_token="<s>", eos_token="<s>").export(path, "gguf")
    keys = read_keys(path)
    keys["tokenizer.ggml.tokens"].data[256:258] = "", ""
    path.write_bytes(pack_keys(keys))
    assert Tokenizer.load(path).vocab[256:] == [b"", b"", b"<s>"]
    keys["tokenizer.ggml.tokens"].data[256] = "a"
    path.write_bytes(pack_keys(keys))
    with pytest.raises(ValueError, match="a token twice"):
        Tokenizer.load(path)


def test_a_gguf_array_of_arrays_is_named(tmp_path):
    flat = pack_keys({"key": Value(STRING, [])})
    (tmp_path / "a.gguf").write_bytes(flat[:-12] + struct.pack("<IQ", ARRAY, 1) + flat[-12:])
    with pytest.raises(ValueError, match="array of arrays"):
        Tokenizer.load(tmp_path / "a.gguf")


@pytest.mark.parametrize(("format", "name"), [("hf", "out/tokenizer.json"), ("tiktoken", "out"), ("gguf", "out")])
def test_a_damaged_file_loads_or_gets_a_clear_error(tmp_path, format, name):
    Tokenizer.train(TEXTS, 280, bos_token="<s>", eos_token="<s>").export(tmp_path / "out", format)
    rng, data, refused = random.Random(0), (tmp_path / name).read_bytes(), 0
    for _ in range(200):
        at = rng.choice([rng.randrange(len(data)), rng.randrange(700)])
        (tmp_path / name).write_bytes(data[:at] + rng.randbytes(1) + data[at + 1 :] * (rng.random() < 0.9))
        try:
            Tokenizer.load(tmp_path / name, split="gpt2").encode("a b", drop_missing=True)
        except ValueError:
            refused += 1
    assert refused > 50


def test_a_cache_without_the_configuration_is_an_error(tmp_path, monkeypatch):
    Tokenizer.from_merges([], split="gpt2").export(tmp_path, "hf")
    (tmp_path / "tokenizer_config.json").unlink()
    hub = mock.Mock(**{"snapshot_download.return_value": str(tmp_path), "try_to_load_from_cache.return_value": None})
    for name in "huggingface_hub", "huggingface_hub.utils":
        monkeypatch.setitem(sys.modules, name, hub)
    with pytest.raises(ValueError, match="the cache has no tokenizer_config.json"):
        Tokenizer.from_pretrained("owner/model", local_files_only=True)


def test_from_pretrained_passes_on_the_hubs_options_and_shows_no_bar_in_a_pipe(tmp_path, monkeypatch):
    (tok := Tokenizer.from_merges([(97, 98)], split="gpt2")).export(tmp_path / "inner", "hf")
    hub = mock.Mock(**{"snapshot_download.return_value": tmp_path, "are_progress_bars_disabled.return_value": False})
    for name in "huggingface_hub", "huggingface_hub.utils":
        monkeypatch.setitem(sys.modules, name, hub)
    options = {"revision": "v1", "token": "made up", "local_files_only": True}
    assert Tokenizer.from_pretrained("owner/model", subfolder="inner", **options).same_ids(tok)
    given = hub.snapshot_download.call_args.kwargs
    assert given.items() >= options.items() and "inner/tokenizer.json" in given["allow_patterns"]
    assert [call[0] for call in hub.mock_calls[-3:]] == [
        "disable_progress_bars",
        "snapshot_download",
        "enable_progress_bars",
    ]


def test_what_goes_wrong_on_the_hub_is_one_clear_error(tmp_path, monkeypatch):
    class ReadTimeout(Exception):
        """As in httpx, this is no OSError."""

    outcomes = [ReadTimeout("too slow"), str(tmp_path / "never made")]  # the second: no file matched
    monkeypatch.setitem(sys.modules, "huggingface_hub", mock.Mock(**{"snapshot_download.side_effect": outcomes}))
    monkeypatch.setitem(sys.modules, "huggingface_hub.utils", mock.Mock())
    for reason in r"could not be fetched .*too slow", "owner/model has none of":
        with pytest.raises(ValueError, match=reason):
            Tokenizer.from_pretrained("owner/model")


def test_from_pretrained_takes_the_split_that_it_asks_for(tmp_path):
    tok = Tokenizer.from_merges([(97, 98)], split="llama3")
    tok.export(tmp_path / "tokenizer.model", "tiktoken")
    with pytest.raises(ValueError, match="name the split with split="):
        Tokenizer.from_pretrained(str(tmp_path))
    assert Tokenizer.from_pretrained(str(tmp_path), split="llama3") == tok


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"\.\[hub\]"):
        Tokenizer.from_pretrained("openai-community/gpt2")


@pytest.mark.parametrize("collecting", [True, False])
def test_loading_leaves_the_garbage_collector_as_it_was(tmp_path, request, collecting):
    Tokenizer.from_merges([(97, 98)], split="gpt2").export(tmp_path, "hf")
    (tmp_path / "broken.json").write_text("{")
    request.addfinalizer(gc.enable)
    (gc.enable if collecting else gc.disable)()
    Tokenizer.load(tmp_path)
    assert gc.isenabled() == collecting
    with pytest.raises(ValueError, match=r"broken\.json"):
        Tokenizer.load(tmp_path / "broken.json")
    assert gc.isenabled() == collecting
