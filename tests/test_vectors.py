"""Every width of vectors that this processor has, and none, must agree with plain Python."""

import random
import sys
import unicodedata
from dataclasses import replace

import pytest
from generators import ADDED, NAMED_SPLITS, odd_model, random_text, trained_model

from bpe_nbdev import Split, Tokenizer, _engine, reference
from bpe_nbdev.core.splitting import PATTERNS
from bpe_nbdev.engine import Engine

ONLY_BYTES = reference.model_from_merges([])


@pytest.fixture(autouse=True, params=[0, 1, 2], ids=["none", "narrow", "wide"])
def width(request):
    try:
        if _engine.limit_vectors(request.param) != request.param:
            pytest.skip("this processor lacks such vectors")
        yield
    finally:
        _engine.limit_vectors(2)


@pytest.mark.parametrize("split", PATTERNS)
def test_blocks_and_tables_equal_the_patterns(split):
    rng = random.Random(1)
    by_hand = Engine.of(reference.model_from_merges([], (split,)))
    by_table = Engine.of(reference.model_from_merges([], tuple(map(Split, PATTERNS[split]))))
    for most in [200] * 60 + [3000]:
        text = random_text(rng, most)
        assert by_hand.split(text) == by_table.split(text) == reference.split(text, (split,)), text


@pytest.mark.parametrize("split", ["gpt2", "llama3", "o200k"])
def test_letters_that_are_known_by_their_first_bytes(split):
    rng = random.Random(2)
    codes = [*range(0x3F0, 0x490), *range(0x4DB0, 0x4E10), *range(0x9FF0, 0xA010), *range(0x4E00, 0xA000, 61)]
    atoms = [chr(code).encode() for code in codes]
    broken = [b"\xd0", b"\xd1", b"\xe4\xb8", b"\xe5", b"\xe9\x80", b"\x80"]
    text = b"".join(
        atom * rng.randint(1, 2) + rng.choice([b"", b"a", b"A", b"!", b" "]) for atom in atoms + broken * 70
    )
    assert Engine.of(reference.model_from_merges([], (split,))).split(text) == reference.split(text, (split,))


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_texts_that_share_the_queue_equal_the_reference(split):
    rng = random.Random(3)
    for model in trained_model(0, split), odd_model(0, split), odd_model(1, split):
        tok, plain = Tokenizer(model), reference.PlainTokenizer(model)
        texts = [random_text(rng, rng.choice([0, 3, 60]), ADDED) for _ in range(25)]
        options = {"allowed_special": "all", "drop_missing": True}
        expected = [plain.encode(text, **options) for text in texts]
        assert tok.encode_batch(texts * 30, **options).tolist() == expected * 30


def test_a_batch_that_fails_leaves_nothing_in_the_queue():
    tok = Tokenizer.from_merges([(97, 98)], split="gpt2")
    with pytest.raises(UnicodeEncodeError):
        tok.encode_batch(["ab ab", "c", "\ud800"])
    assert tok.encode_batch(["ab", ""]).tolist() == [[256], []]


@pytest.mark.parametrize("widest", ["\x7f", "\xff", "\u07ff", "\uffff", "\U0010ffff"])
def test_a_str_becomes_its_utf8(widest):
    rng, engine = random.Random(4), Engine.of(ONLY_BYTES)
    edges = [edge for edge in "a\0\x7f\x80\xff\u0100\u07ff\u0800\ud7ff\ue000\uffff\U00010000" if edge <= widest]
    for length in range(150):
        alphabet = ["a"] * rng.choice([0, 60]) + rng.sample(edges, rng.randint(1, len(edges)))
        text = "".join(rng.choices(alphabet, k=length)) + widest
        assert engine.encode(text) == list(text.encode())
        with pytest.raises(UnicodeEncodeError):
            engine.encode(text[: length // 2] + "\udc00" + text[length // 2 :])


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_the_quick_check_misses_no_change(form):
    """Each character that may change stands alone among ASCII, at one place after another in a block."""
    known = (chr(code) for code in range(sys.maxunicode + 1) if unicodedata.ucd_3_2_0.category(chr(code))[0] != "C")
    changing = [f"e{letter}" for letter in known if not unicodedata.is_normalized(form, f"e{letter}")]
    text = "".join(f"{pair}я中{' ' * (64 + place % 7)}" for place, pair in enumerate(changing))
    engine = Engine.of(replace(ONLY_BYTES, **{form.lower(): True}))
    assert bytes(engine.encode_many([text])[0].astype("uint8")) == unicodedata.normalize(form, text).encode()
