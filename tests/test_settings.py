"""What a model expects around a text, and what its edits keep true, in the programs that read its exports."""

import json
import random
from ast import literal_eval
from dataclasses import replace

import pytest
import tokenizers
from generators import valid_texts
from test_sentencepiece import trained
from tokenizers import processors

from bpe_nbdev import Tokenizer, crosscheck
from bpe_nbdev.core.features import adds_bos
from bpe_nbdev.formats.gguf import read_keys

TEXTS = valid_texts(0, 40)
PLAIN = Tokenizer.train(TEXTS, 400, split="gpt2", special_tokens=["<s>", "</s>"], eos_token="</s>")


def from_folder(folder, processor=None, **config):
    """PLAIN, as a model's folder with these settings gives it."""
    PLAIN.export(folder, "hf")
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.post_processor = processor
    theirs.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"} | config))
    return Tokenizer.load(folder)


def wrapping(layout):
    return processors.TemplateProcessing(layout, special_tokens=list(PLAIN.special_tokens.items()))


SOURCES = {
    "trained": (True, lambda _: Tokenizer.train(TEXTS, 300, bos_token="<s>", eos_token="</s>")),
    "edited": (True, lambda _: PLAIN.with_special_tokens(bos_token="<s>")),
    "one token for both": (False, lambda _: PLAIN.with_special_tokens(bos_token="</s>")),
    "then another EOS": (
        False,
        lambda _: PLAIN.with_special_tokens(bos_token="</s>").with_special_tokens(eos_token="<e>"),
    ),
    "sentencepiece": (True, lambda folder: Tokenizer.load(trained(folder))),
    "only named": (False, from_folder),
    "named, with settings": (False, lambda folder: from_folder(folder, processors.ByteLevel(), add_bos_token=False)),
    "named anew": (True, lambda folder: from_folder(folder, add_bos_token=False).with_special_tokens(bos_token="<b>")),
    "added": (True, lambda folder: from_folder(folder, wrapping("<s> $A"), add_bos_token=True)),
    "added, and an EOS": (True, lambda folder: from_folder(folder, wrapping("<s> $A </s>"))),
}


@pytest.mark.parametrize("choice", [None, True, False])
@pytest.mark.parametrize("source", SOURCES)
def test_every_export_adds_the_bos_that_the_model_expects_or_the_user_chooses(tmp_path, source, choice):
    expects, make = SOURCES[source]
    tok, adds = make(tmp_path), expects if choice is None else choice
    assert adds_bos(tok.model) == expects
    for format in "hf", "gguf", "bpe":
        tok.export(tmp_path / format, format, add_bos=choice)
        again = Tokenizer.load(tmp_path / format)
        assert adds_bos(again.model) == adds
        assert again == tok or choice is not None or source not in ("trained", "only named", "one token for both")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "hf" / "tokenizer.json"))
    assert theirs.encode("a b").ids == tok.encode("a b", bos=adds, eos="an EOS" in source)
    assert json.loads((tmp_path / "hf" / "tokenizer_config.json").read_bytes()).get("add_bos_token", adds) == adds
    assert read_keys(tmp_path / "gguf")["tokenizer.ggml.add_bos_token"].data == adds


def test_a_choice_that_cannot_be_kept_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="no BOS token to add"):
        PLAIN.export(tmp_path / "out", "hf", add_bos=True)
    with pytest.raises(ValueError, match="no setting for the BOS"):
        PLAIN.export(tmp_path / "out", "tiktoken", add_bos=False)


@pytest.mark.parametrize("roles", [{}, {"bos_token": "<s>"}, {"eos_token": "</s>"}], ids=str)
def test_gguf_needs_a_bos_and_an_eos(tmp_path, roles):
    tok = Tokenizer.from_merges([], split="gpt2").with_special_tokens(**roles)
    with pytest.raises(ValueError, match="would take an ordinary id") as error:
        tok.export(tmp_path / "a.gguf", "gguf")
    assert not (tmp_path / "a.gguf").exists()
    remedy = str(error.value).partition(", as ")[2].partition(" does")[0]
    eval(f"tok.{remedy}").export(tmp_path / "a.gguf", "gguf")


def test_a_file_of_merges_that_is_cut_short_anywhere_is_an_error(tmp_path):
    PLAIN.export(tmp_path / "hf", "hf")
    tokenizers.Tokenizer.from_file(str(tmp_path / "hf" / "tokenizer.json")).model.save(str(tmp_path))
    assert Tokenizer.load(tmp_path).encode(TEXTS[1]) == PLAIN.encode(TEXTS[1])
    whole = (tmp_path / "merges.txt").read_bytes().rstrip()
    for size in [len(whole) // 2, whole.rindex(b"\n"), *random.Random(0).sample(range(len(whole)), 20)]:
        (tmp_path / "merges.txt").write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short|is not two tokens|not Unicode"):
            Tokenizer.load(tmp_path)


@pytest.mark.parametrize("prefix", [True, False])
def test_text_with_an_added_word_decodes_as_it_was(tmp_path, prefix):
    words, rng = ["zorblat", "two words", " quux", "猫猫"], random.Random(0)
    tok = Tokenizer.load(trained(tmp_path, add_dummy_prefix=prefix)).with_tokens(words)
    assert tok.token_id("zorblat") in tok.encode("two zorblats")
    for _ in range(200):
        text = "".join(rng.choices([*words, " ", "s", ",", "a"], k=5))
        assert tok.decode(tok.encode(text)) == text


def test_no_word_is_added_where_a_space_would_follow_it(tmp_path):
    theirs = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    theirs.train_from_iterator(TEXTS, 300, show_progress=False)
    theirs.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(ValueError, match="would not decode as it was"):
        Tokenizer.load(tmp_path).with_tokens(["zorblat"])


def test_saved_truncation_and_padding_fail_the_check_and_stay_out_of_an_export(tmp_path):
    for number, set_up in enumerate([lambda t: t.enable_truncation(5), lambda t: t.enable_padding(pad_token="</s>")]):
        PLAIN.export(folder := tmp_path / str(number), "hf")
        set_up(theirs := tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))
        theirs.save(str(folder / "tokenizer.json"))
        tok = Tokenizer.load(folder)
        assert not crosscheck(tok, TEXTS, ["hf"], exported={"hf": folder})
        assert crosscheck(tok, TEXTS, ["hf"])


@pytest.mark.parametrize(("kind", "adds"), [("GPTNeoXTokenizerFast", False), ("PreTrainedTokenizerFast", True)])
def test_an_eos_that_the_configuration_turns_off(tmp_path, kind, adds):
    tok = from_folder(tmp_path, wrapping("$A </s>"), add_eos_token=False, tokenizer_class=kind)
    tok.export(tmp_path / "again", "hf")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "again" / "tokenizer.json"))
    assert theirs.encode("a").ids == tok.encode("a", eos=adds)  # as transformers has it, in that class
    tok.export(tmp_path / "a.gguf", "gguf")
    assert not read_keys(tmp_path / "a.gguf")["tokenizer.ggml.add_eos_token"].data  # as llama.cpp's converter has it


@pytest.mark.parametrize("name", ["tokenizer.model", "tiktoken.model", "mine.tiktoken"])
def test_a_rank_file_takes_its_special_tokens_from_the_configuration(tmp_path, name):
    Tokenizer.from_merges([(97, 98)], split="gpt2").export(tmp_path / name, "tiktoken")
    listed = {257: {"content": "[BOS]", "special": True}, 260: {"content": "<think>", "special": False}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": listed, "bos_token": "[BOS]"}))
    tok = Tokenizer.load(tmp_path / name, split="gpt2")
    assert (tok.special_tokens, tok.encode("<think>ab", bos=True)) == ({"[BOS]": 257}, [257, 260, 256])
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": {256: listed[257]}}))
    with pytest.raises(ValueError, match="does not fit this vocabulary"):
        Tokenizer.load(tmp_path / name, split="gpt2")


def test_renaming_reaches_the_template_or_is_refused():
    chat, tok = [{"role": "user", "content": "Hi"}], PLAIN.with_special_tokens(["<|user|>", "<s>!"])
    old = tok.with_chat_template("{% for m in messages %}<s>!{{ '<s>' + m.content + eos_token }}</s>{% endfor %}")
    new = old.with_renamed_tokens({"<s>": "</s>", "</s>": "<end>"})
    assert new.encode_chat(chat, learn="all").ids == old.encode_chat(chat, learn="all").ids
    pieced = tok.with_chat_template("{% for m in messages %}{{ '<|' + m.role + '|>' }}{% endfor %}")
    for source, names in (old, {"<s>": "' + 1 + '"}), (old, {"</s>": "{{ 1 }}"}), (pieced, {"<|user|>": "<|me|>"}):
        with pytest.raises(ValueError, match="could not be made to write"):
            source.with_renamed_tokens(names)


def test_a_reserved_token_becomes_an_ordinary_one(tmp_path):
    listed = from_folder(tmp_path, additional_special_tokens=["<r0>", "<r1>"])
    for old in listed, Tokenizer.load(trained(tmp_path, control_symbols=["<r0>", "<r1>"])):
        new, text = old.with_renamed_tokens({"<r0>": "<think>"}, special=False), "so<think>a <think> b"
        assert new.encode(text).count(old.token_id("<r0>")) == 2 and new.vocab_size == old.vocab_size
        assert new.decode(new.encode(text), skip_special=True) == text
        assert crosscheck(new, [text], ["hf"])
        with pytest.raises(ValueError, match="has a role"):
            old.with_renamed_tokens({"</s>": "<e>"}, special=False)


def with_flags(tok, **flags):
    return Tokenizer(replace(tok.model, added=tuple(token._replace(**flags) for token in tok.model.added)))


ROLES = {"bos_token": "<s>", "eos_token": "</s>"}
INEXACT = {
    "nfc": lambda _: Tokenizer.train(TEXTS, 300, split="qwen2", normalize="NFC", **ROLES),
    "nfc token_types": lambda folder: INEXACT["nfc"](folder).with_tokens(["<|fim_prefix|>"]),
    "token_order": lambda _: PLAIN.with_special_tokens(["<a|", "|b>"], **ROLES),
    "split": lambda _: Tokenizer.train(TEXTS, 300, split="o200k", **ROLES),
    "token_flags": lambda _: with_flags(PLAIN.with_special_tokens(**ROLES), lstrip=True),
    "remove_extra_whitespaces": lambda folder: Tokenizer.load(trained(folder, remove_extra_whitespaces=True)),
    "prefix_space": lambda folder: Tokenizer.load(trained(folder, user_defined_symbols=["zorblat"])),
}


@pytest.mark.parametrize("names", INEXACT)
def test_a_refusal_names_the_differences_that_can_be_accepted(tmp_path, names):
    tok, path = INEXACT[names](tmp_path), tmp_path / "a.gguf"
    with pytest.raises(ValueError, match="accept=") as error:
        tok.export(path, "gguf")
    accept = literal_eval(str(error.value).partition("accept=")[2].partition(" (")[0])
    assert accept == names.split() and not path.exists()
    tok.export(path, "gguf", accept=accept)
    assert Tokenizer.load(path).encode("It's one plain text.") == tok.encode("It's one plain text.")
    with pytest.raises(ValueError, match="cannot be accepted"):
        tok.export(tmp_path / "hf", "hf", accept=accept)
