"""The word, character and operator tokenizers: twins, files and the protocol."""

import json
import pickle
import random
import subprocess
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from bpe_nbdev import CharTokenizer, OpConfig, OpTokenizer, SimpleVocab, VocabConfig, as_tokenizer, tokenize
from bpe_nbdev.lexical.lexer import MARKERS, MODES, REQUIRED, Lexer
from bpe_nbdev.lexical.words import tokenize_plainly

WORDS = SimpleVocab.build(["pear fig fig 猫"], VocabConfig())
CHARACTERS = CharTokenizer.build(["pear fig 猫"])
OPERATORS = OpTokenizer.build(["1⊕2"])
OVERLAPPING = OpConfig(
    digits="01A",
    operator_characters="+-^]\\#",
    variables=["x", "x1"],
    keywords=["Abs", "--", "1st"],
    comparisons=["->", "<-", "-+>"],
    base_prefixes=["#", "+#", "0x"],
)


def test_word_twins_agree_on_every_character():
    for code in range(sys.maxunicode + 1):
        if code <= 0xFFFF or unicodedata.category(chr(code)) not in ("Cn", "Co"):
            text = f"a{chr(code)}b {chr(code)}"
            text += "😀" * (code % 2)  # which rules out the simpler pattern
            assert tokenize(text) == tokenize_plainly(text), hex(code)


@pytest.mark.parametrize(
    "alphabet",
    [
        "".join(map(chr, range(128))),
        "aZİΣ_- .猫か한\u3099\u0301\u093f\u0939\ufe0f\ud800😀\U00020000\U00010400\U0001d165\U000e0100",
    ],
    ids=["ascii", "unicode"],
)
def test_word_twins_agree_on_random_text(alphabet):
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices(alphabet, k=rng.randrange(12)))
        assert tokenize(text) == tokenize_plainly(text)


def lex_plainly(text, config, split_numbers):
    """Try every symbol at every position."""
    tokens, position = [], 0
    while position < len(text):
        rest = text[position:]
        run = rest[: len(rest) - len(rest.lstrip(config.operator_characters))]
        token = max([rest[0], run, *filter(rest.startswith, [*config.symbols, *REQUIRED, *MARKERS])], key=len)
        tokens.append(token)
        position += len(token)
    result = []
    for token, following in zip(tokens, [*tokens[1:], " "], strict=False):
        tail = []
        if split_numbers and not token.strip(config.operator_characters) and following in list(config.digits):
            for endings in (["-"], config.base_prefixes):
                ending = max(filter(token.endswith, endings), key=len, default="")
                token, tail = token.removesuffix(ending), [ending, *tail]
        result += [token, *tail]
    return [token for token in result if token.strip()]


@pytest.mark.parametrize(
    "config", [OpConfig(), OVERLAPPING, OpConfig(digits="", operator_characters="")], ids=["default", "odd", "empty"]
)
def test_lexer_agrees_with_a_plain_longest_match(config):
    rng, lexer = random.Random(0), Lexer(config)
    parts = [*config.symbols, *config.operator_characters[:8] * 3, *"----1111 \n.[!>", "[PAD]", "[EQ_END]"]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=rng.randrange(10)))
        assert lexer.lex(text, "definition") == lex_plainly(text, config, False)
        assert lexer.lex(text, "text") == lex_plainly(text, config, True)
        for mode in MODES:
            assert "".join(lexer.lex(text, mode)) == "".join(text.split())


def test_a_long_run_is_one_token():
    run = "⊕" * 1_000_000
    assert OPERATORS.tokenize(run + "a", add_special_tokens=False) == [run, "a"]
    assert OPERATORS.tokenize(run + "∃⊬-1", add_special_tokens=False) == [run, "∃⊬", "-", "1"]


def test_a_built_vocabulary_knows_its_examples():
    record = "note [DEF_START]a⊗-1[DEF_END][EQ_START]⊠-1[EQ_END]"
    op = OpTokenizer.build(iter([record, "1⊕-2"]), strict=True)
    assert {"note", "⊗-", "⊠", "⊕", "⊕-"} == set(op.vocab) - set(OpTokenizer.build([]).vocab)
    assert "⊕-" not in OpTokenizer.build(["1⊕-2"], mode="text").vocab
    assert op.vocab == OpTokenizer.build(["1⊕-2", record]).vocab


def test_strict_names_the_place_in_a_record():
    record = "[DEF_START] a⊕b [DEF_END]\n[EQ_START]1 ⊕⊕-2[EQ_END]"
    with pytest.raises(ValueError, match=r"'⊕⊕' at position 38 \(line 2, column 13\)"):
        OPERATORS.encode(record, "withdef_text", strict=True)


def test_markers_are_optional_unless_strict():
    op = OpTokenizer({token: token_id for token_id, token in enumerate(REQUIRED)})
    assert op.encode("", add_special_tokens=True) == [op.unk_id] * 2
    with pytest.raises(ValueError, match=r"\[EQ_START\]"):
        op.tokenize("", strict=True)


def test_saving_operators_is_silent_and_keeps_the_settings(tmp_path, capsys):
    folder = tmp_path / "new"
    assert OPERATORS.save_vocabulary(folder, "my_") == (str(folder / "my_vocab.json"),)
    assert [path.name for path in folder.iterdir()] == ["my_vocab.json"]
    assert json.loads((folder / "my_vocab.json").read_bytes()) == OPERATORS.get_vocab()
    for op in (OpTokenizer.build([], config=OVERLAPPING, strict=True), OPERATORS):  # the second replaces the first
        (path,) = op.save_vocabulary(folder, "my_")
        loaded = OpTokenizer(path)
        assert (loaded.vocab, loaded.config, loaded.strict) == (op.vocab, op.config, op.strict)
    assert capsys.readouterr() == ("", "")


def test_batches_mask_only_the_padding():
    vocab = SimpleVocab({"fig": 0, "<pad>": -1, "<unk>": 5})
    ids, mask = vocab.encode_batch(iter(["fig plum fig", None, "fig"]), 2)
    assert (ids.dtype, mask.dtype) == (np.int64, np.bool_)
    assert ids.tolist() == [[0, 5], [-1, -1], [0, -1]]
    assert mask.tolist() == [[True, True], [False, False], [True, False]]
    assert vocab.encode_batch([])[0].shape == (0, 0)
    assert vocab.encode_batch([""], 3)[0].tolist() == [[-1] * 3]
    assert (vocab.size, as_tokenizer(vocab).vocab_size, as_tokenizer(vocab.with_eos()).eos_id) == (3, 6, 6)


def test_a_negative_unknown_id_never_reaches_a_dataset():
    with pytest.raises(ValueError, match="<unk> has the id -1"):
        as_tokenizer(SimpleVocab({"<pad>": 0, "<unk>": -1}))


def test_characters_survive_a_file_exactly(tmp_path):
    text = 'A\r\n\t\0"\\e\u0301é\ud800😀\ufeff\u2028'
    CharTokenizer.build([text]).save(tmp_path / "characters.json")
    loaded = CharTokenizer.load(tmp_path / "characters.json")
    assert loaded.decode(loaded.encode(text)) == text


# For each class: how to load a file, a good table, and how a table is stored.
READERS = {
    "words": (SimpleVocab.load, WORDS.token_to_id, '{"token_to_id": %s}'),
    "characters": (CharTokenizer.load, CHARACTERS.token_to_id, '{"token_to_id": %s}'),
    "operators": (OpTokenizer, OPERATORS.vocab, "%s"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", READERS)
def test_a_byte_order_mark_changes_nothing(tmp_path, kind, encoding):
    load, table, layout = READERS[kind]
    (tmp_path / "v.json").write_text(layout % json.dumps(table, ensure_ascii=False), encoding=encoding)
    loaded = load(tmp_path / "v.json")
    assert (loaded.vocab if kind == "operators" else loaded.token_to_id) == table


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda good: good[:-5], "not valid JSON.*line 1"),
        (lambda good: "", "not valid JSON"),
        (lambda good: "[" * 100_000, "not valid JSON"),
        (lambda good: '["a"]', "a list"),
        (lambda good: '{"z": 1, ' + good[1:], "duplicate id 1, for 'z' and"),
        (lambda good: '{"a": 999, "a": 998, ' + good[1:], "duplicate key 'a'"),
        (lambda good: '{"z": "9", ' + good[1:], "id of 'z' must be a whole number"),
        (lambda good: '{"z": true, ' + good[1:], "id of 'z' must be a whole number"),
        (lambda good: '{"z": -1, ' + good[1:], "id of 'z' must be at least 0"),
        (lambda good: '{"\xe9": 999, ' + good[1:], "not valid UTF-8"),
        (lambda good: good.replace("<unk>", "?").replace("[UNK]", "?"), "(?i)missing the special tokens .unk"),
    ],
)
@pytest.mark.parametrize("kind", READERS)
def test_a_bad_file_is_named_with_its_fault(tmp_path, kind, damage, cause):
    load, table, layout = READERS[kind]
    (tmp_path / "v.json").write_text(layout % damage(json.dumps(table)), encoding="latin-1")
    with pytest.raises(ValueError, match=cause) as caught:
        load(tmp_path / "v.json")
    assert "v.json" in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ('"keywords"', '"keyword"', "exactly the keys"),
        ('"NaN"', "7", "keywords must hold strings"),
        ("false", '"no"', "true or false"),
    ],
)
def test_a_bad_configuration_is_refused(tmp_path, old, new, cause):
    OPERATORS.save_pretrained(tmp_path)
    path = tmp_path / "op_config.json"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=f"op_config.json: .*{cause}"):
        OpTokenizer.from_pretrained(tmp_path)


def test_one_kind_of_file_is_not_taken_for_another(tmp_path):
    CHARACTERS.save(tmp_path / "v.json")
    with pytest.raises(ValueError, match="'bpe_nbdev.characters', not 'bpe_nbdev.words'"):
        SimpleVocab.load(tmp_path / "v.json")
    with pytest.raises(ValueError, match="'fig' is not one character"):
        CharTokenizer.from_dict(WORDS.with_eos().to_dict())


@pytest.mark.parametrize(
    ("tokenizer", "text"),
    [(WORDS, "fig 猫"), (CHARACTERS, "fig 猫"), (OPERATORS, "1 ⊕ 2"), (OPERATORS.in_mode("definition", False), "a ⊕")],
)
def test_every_tokenizer_meets_the_protocol_and_pickles(tokenizer, text):
    adapted = as_tokenizer(tokenizer)
    assert as_tokenizer(adapted) is adapted
    ids = adapted.encode(text)
    assert max(ids) < adapted.vocab_size
    assert adapted.decode(np.array(ids, dtype=np.uint16)) == text
    for original in (tokenizer, adapted):
        copy = as_tokenizer(pickle.loads(pickle.dumps(original)))
        assert (copy.encode(text), copy.fingerprint) == (ids, tokenizer.fingerprint)


def test_fingerprints_follow_what_decides_the_ids():
    def configured(**changes):
        return OpTokenizer(OPERATORS.vocab, config=replace(OpConfig(), **changes))

    different = [WORDS, WORDS.with_eos(), CHARACTERS, SimpleVocab(CHARACTERS.token_to_id), OPERATORS]
    different += [configured(comparisons=["=="]), OpTokenizer.build([])]
    different += [OPERATORS.in_mode(mode, markers) for mode in MODES for markers in (False, True)]
    assert len({tokenizer.fingerprint for tokenizer in different}) == len(different)
    assert configured(variables=["b", "a"]).fingerprint == OPERATORS.fingerprint


def test_fingerprints_never_change():
    """Stored manifests hold them."""
    tokenizers = WORDS, CHARACTERS, OPERATORS, OPERATORS.in_mode("text")
    assert [tokenizer.fingerprint[:12] for tokenizer in tokenizers] == [
        "959b47f11184",
        "d80ddf2da6ec",
        "2afd779ef706",
        "346f35bd281b",
    ]


def test_transformers_is_optional():
    program = "import sys; sys.modules['transformers'] = None; import bpe_nbdev as b; op = b.OpTokenizer.build([])"
    result = subprocess.run([sys.executable, "-c", program + "; op.to_transformers()"], capture_output=True, text=True)
    assert 'pip install ".[transformers]"' in result.stderr
