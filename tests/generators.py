"""Seeded makers of awkward texts and models."""

import random
from dataclasses import replace

from bpe_nbdev import Tokenizer, reference
from bpe_nbdev.core.model import SPLIT_NAMES, AddedToken, Split, build_model
from bpe_nbdev.core.steps import split_steps
from bpe_nbdev.formats.scores import (
    BYTE,
    BYTE_NAMES,
    CONTROL,
    UNKNOWN,
    ScoredPiece,
    character_model,
    merges_by_score,
)

NAMED_SPLITS = list(SPLIT_NAMES)


def _atoms(*texts):
    return [text if isinstance(text, bytes) else text.encode() for text in texts]


ASCII = _atoms(*"    \n\n\r\t\v\x1c\0aabstTSmdlLvre'''/!.-_@[`{0129:", "'ll", "'RE", "the", "Word", "    ", "123456")
UNICODE = _atoms(*"éÉǅʰ中あ한\u0301\u0903ſK٣½Ⅷ\xa0\x85\u2028\u3000\u200d😀—Ⓐ\U000323b0\U00010d4a\ufffd")
UNSTABLE = ["e\u0301", "\u0323", "\u1112\u1161", "\u11ab", "ﬁ", "\u212b", "▁", "丁", "い", "😁", "<s>", "</s>"]
INVALID = [b"\xff", b"\x80", b"\xc3", b"\xe4\xb8", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]
ADDED = ["<s>", "<s>!", "<|end of text|>", "ab", "[é]"]


def random_text(rng, most=120, extra=()):
    """Atoms from a small random alphabet, so that runs, ties and repeats are common."""
    pool = rng.choice([ASCII, ASCII, ASCII + UNICODE, ASCII + UNICODE + INVALID, UNICODE + INVALID, [b"a", b"b", b" "]])
    alphabet = rng.sample(pool, rng.randint(1, len(pool))) + _atoms(*extra)
    runs = [1, 1, 1, 1, 1, 1, 2, 3, rng.randint(1, 70)] if rng.random() < 0.4 else [1]
    return b"".join(rng.choice(alphabet) * rng.choice(runs) for _ in range(rng.randint(0, most)))


def trained_model(seed, split):
    rng = random.Random(seed)
    texts = [random_text(rng, 60) for _ in range(12)]
    return reference.train_model(texts, 330, split_steps(split), ADDED[:3])


def odd_model(seed, split):
    """A vocabulary with all that other people's have: shuffled ids and ranks, gaps, missing bytes, flags."""
    rng = random.Random(seed)
    made = [bytes([byte]) for byte in b"ab \n1'" + "é".encode()]
    merges = {}
    for _ in range(rng.randint(0, 60)):
        left, right = rng.choice(made), rng.choice(made[:12])
        merges[left, right] = None
        made.append(left + right)
    merges = list(merges)
    if rng.random() < 0.4:
        rng.shuffle(merges)
    lacking = rng.sample([b"\0", b"s", b"\xff", b"!"], rng.choice([0, 0, 2]))
    tokens = sorted(({bytes([byte]) for byte in range(256)} | set(made)) - set(lacking)) + [b"", b"", b"aab"]
    spellings = _atoms(*rng.sample(ADDED, rng.randint(0, len(ADDED))))
    entries = [(token, False) for token in tokens] + [(spelling, True) for spelling in spellings]
    rng.shuffle(entries)
    ids = {token: i for i, (token, is_added) in enumerate(entries) if not is_added}
    added = [AddedToken(i, *(rng.random() < 0.4 for _ in range(5))) for i, entry in enumerate(entries) if entry[1]]
    triples = [(ids[left], ids[right], ids[left + right]) for left, right in merges]
    model = build_model([token for token, _ in entries], triples, split=split_steps(split), added=added)
    return replace(model, prefix_space=rng.random() < 0.3, whole_pieces=rng.random() < 0.4)


def sentencepiece_model(seed, **fields):
    """Random scored pieces over some characters. The others, several with the same first bytes, fall back."""
    rng = random.Random(seed)
    made = characters = list("▁abst1'éあ中😀")
    for _ in range(60):
        made = list(dict.fromkeys([*made, rng.choice(made) + rng.choice(characters)]))
    pieces = [ScoredPiece("<unk>", 0, UNKNOWN), ScoredPiece("<s>", 0, CONTROL), ScoredPiece("</s>", 0, CONTROL)]
    pieces += [ScoredPiece(name, 0, BYTE) for name in BYTE_NAMES]
    pieces += [ScoredPiece(text, -place) for place, text in enumerate(made[len(characters) :] + characters)]
    fields = {"prefix_space": True, "prefix_rule": "always", "space_marks": True, "bos_id": 1, "eos_id": 2} | fields
    return character_model(pieces, merges_by_score(pieces), True, **fields)


def phrase_text(rng, most=200):
    """Few words, so that phrases repeat, with numbers that the superword split cuts and runs that fill a lane."""
    words = [b" a", b" of", b" ab", b"ba", b",", b"\n", b"  ", b"12", b"1", " 語²".encode(), b" of a" * 12, b"\xff"]
    return b"".join(rng.choices(words, k=rng.randint(0, most)))


def phrase_model(seed):
    """A model with superwords, which the engine encodes in two stages."""
    rng = random.Random(seed)
    texts = [phrase_text(rng) for _ in range(30)]
    words = reference.train_model(texts, 256 + 14, ("llama3",))
    return Tokenizer(replace(words, split=("superword",))).extend(texts, 256 + rng.randint(20, 50)).model


def later_models(seed):
    """A model for each feature of the native file's second version, by name."""
    steps = [Split(r"\p{P}", "contiguous"), Split(r"\n+", "merged_with_next"), "gpt2", Split("[0-9]{3}", on_bytes=True)]
    return {
        "deepseek": trained_model(seed, "deepseek"),
        "odd kimi": odd_model(seed, "kimi"),
        "steps": trained_model(seed, steps),
        "nfc": replace(trained_model(seed, "qwen2"), nfc=True),
        "odd nfkc": replace(odd_model(seed, "tekken"), nfkc=True),
        "sentencepiece": sentencepiece_model(seed, replace_invalid=True),
        "prefix first": sentencepiece_model(seed, prefix_rule="first"),
        "no prefix": sentencepiece_model(seed, prefix_space=False, prefix_rule="missing"),
    }


def valid_texts(seed, count, extra=(), most=60):
    """Awkward texts that are valid UTF-8, for programs that take nothing else."""
    rng = random.Random(seed)
    return [random_text(rng, most, extra).decode(errors="ignore") for _ in range(count)]


def random_unicode(seed, count):
    """Texts of any characters, assigned or not, among a few that the splits care about."""
    rng = random.Random(seed)
    blocks = [(0, 0x80), (0x80, 0x3400), (0xA000, 0xAC10), (0xE000, 0x12000), (0x16000, 0x20100), (0x30000, 0x33500)]

    def character():
        return rng.choice(" \n'sa1") if rng.random() < 0.3 else chr(rng.randrange(*rng.choice(blocks)))

    return ["".join(character() for _ in range(rng.randint(0, 80))) for _ in range(count)]
