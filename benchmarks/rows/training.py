"""Learning a vocabulary. Runs on large inputs have a process each."""

import gettext
import importlib
import io
import operator
import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import make_corpus
from inputs import CACHE, END, MB, cores, documents, one_text, settings, text_file, tokenizer
from timing import Race

from bpe_nbdev import BasicTokenizer, Corpus, Tokenizer, train_bpe
from rows import row

GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
IDS = 32_768
Texts = dict[str, list[str]]


def vocab_size_for(source: str | int) -> int:
    return 1000 if isinstance(source, int) and source < MB else IDS


def learned_tokens(output: Any) -> list[bytes] | None:
    """gigabpe reads line by line, so its merges cannot be compared."""
    if hasattr(output, "get_mergeable_ranks"):
        return [bytes(token) for token, _ in output.get_mergeable_ranks()]
    return list(output.vocab) if isinstance(output, Tokenizer) else None


def with_rustbpe(text: str, vocab_size: int, pattern: str) -> Any:
    peer = importlib.import_module("rustbpe").Tokenizer()
    peer.train_from_iterator(iter([text]), vocab_size, pattern=pattern)
    return peer


@row("Train 32,768 ids on {}", "Tokenizer.train", large="mixed", required=5, aim=8, rounds=7)
@row("Train 1,000 ids on {} bytes", "Tokenizer.train", small=100_000)
def train(source: str | int) -> Race:
    path, size = text_file(source), vocab_size_for(source)
    return Race(
        lambda path: Tokenizer.train(path, size, split="gpt2"),
        lambda: [path],
        peers={
            "gigabpe": lambda path: importlib.import_module("gigabpe").train_bpe(
                [str(path)], size, pretokenizer="bytelevel"
            ),
            "rustbpe": lambda path: with_rustbpe(path.read_text("utf-8"), size, GPT2_PATTERN),
        },
        apart=True,
        summary=learned_tokens,
    )


def trained_in_place(text: str, vocab_size: int) -> BasicTokenizer:
    basic = BasicTokenizer()
    basic.train(text, vocab_size)
    return basic


@row("`train_bpe`, unsplit: 8,192 ids on {} bytes", "train_bpe", large=10 * MB, required=40, aim=100)
@row("`train_bpe`, unsplit: 1,000 ids on {} bytes", "train_bpe", small=100_000)
def train_unsplit(size: int) -> Race:
    text, vocab_size = one_text(size), 8192 if size > MB else 1000
    return Race(
        lambda text: train_bpe(text, vocab_size)[0],
        lambda: [text],
        peers={"rustbpe": lambda text: with_rustbpe(text, vocab_size, r"[\s\S]+")},
        apart=True,
        summary=lambda output: learned_tokens(output) or output,
    )


@row("`BasicTokenizer.train`: 1,000 ids on {} bytes", "BasicTokenizer.train", small=20_000, large=MB, rounds=3)
def train_basic(size: int) -> Race:
    text = one_text(size)
    return Race(
        lambda text: trained_in_place(text, 1000),
        lambda: [text],
        peers={"rustbpe": lambda text: with_rustbpe(text, 1000, r"[\s\S]+")},
        apart=True,
        summary=None,  # it breaks ties as minbpe does, and rustbpe does not
    )


@row("Train on {}, with a pattern to compile", large="mixed", required=0.67, aim=0.91, rounds=3)
def train_pattern(source: str) -> Race:
    import regex

    path, pattern = text_file(source), regex.compile(GPT2_PATTERN + "|x")  # so that it is not recognised
    return Race(
        lambda path: Tokenizer.train(path, IDS, split=pattern),
        lambda: [path],
        baselines={"the same split by its name": lambda path: Tokenizer.train(path, IDS, split="gpt2")},
        apart=True,
        summary=learned_tokens,
    )


@row("Train on {} with `max_memory` of {}", large="mixed", each=["20MB", "50MB"], required=None, rounds=1)
def train_within(source: str, max_memory: str) -> Race:
    def trained(path: Path, limit: str | None) -> Tokenizer:
        warnings.simplefilter("ignore")  # that pieces are dropped
        return Tokenizer.train(Corpus(path, separator=END), IDS, max_memory=limit)

    path = text_file(source)
    return Race(
        lambda path: trained(path, max_memory),
        lambda: [path],
        baselines={"no limit": lambda path: trained(path, None)},
        apart=True,
        summary=lambda tok: set(tok.vocab),
        agree=lambda ours, theirs: len(ours) == len(theirs),
        note=lambda found: f"{len(found['ours'] & found['no limit']) / IDS:.0%} of the tokens are the same",
    )


def training_and_test(source: str | int) -> tuple[list[str], list[str]]:
    """Every tenth document is kept back, to count tokens on."""
    texts = documents(text_file(source))
    return [text for number, text in enumerate(texts) if number % 10 != 1], texts[1::10]


def tokens_on(test: list[str]) -> Callable[[Tokenizer], int]:
    return lambda tok: len(tok.encode_batch(test).ids)


def change_from(name: str) -> Callable[[dict[str, int]], str]:
    return lambda tokens: f"{tokens['ours'] / tokens[name] - 1:+.1%} tokens on other text"


@row("Train 32,768 ids on {}, the last quarter as superwords", large="english", required=None, rounds=3)
def train_superwords(source: str) -> Race:
    training, test = training_and_test(source)
    return Race(
        lambda texts: Tokenizer.train(texts, IDS, superword_after=IDS * 3 // 4),
        lambda: [training],
        baselines={"plain training": lambda texts: Tokenizer.train(texts, IDS)},
        apart=True,
        summary=tokens_on(test),
        agree=operator.le,
        note=change_from("plain training"),
    )


@row("Extend GPT-2 by 4,000 ids on {}", "Tokenizer.extend", large="multilingual", required=0.5)
@row("Extend GPT-2 by 200 ids on {} bytes", "Tokenizer.extend", small=100_000, required=None)
def extend(source: str | int) -> Race:
    (training, test), added = training_and_test(source), 200 if isinstance(source, int) else 4000
    before = tokens_on(test)(tokenizer("gpt2"))
    return Race(
        lambda gpt2, texts: gpt2.extend(texts, gpt2.vocab_size + added),
        lambda: [training],
        baselines={"training as many afresh": lambda _, texts: Tokenizer.train(texts, 256 + added, split="gpt2")},
        setup=lambda _: tokenizer("gpt2"),
        apart=True,
        summary=lambda tok: tokens_on(test)(tok) if tok.vocab_size > 256 + added else None,
        note=lambda tokens: f"{tokens['ours'] / before - 1:+.1%} tokens on other text, against GPT-2",
    )


@row("Prune GPT-2 to 16,384 ids on {}", "Tokenizer.prune", large="code", required=None, rounds=3)
@row("Prune GPT-2 to 16,384 ids on {} bytes", "Tokenizer.prune", small=100_000, required=None, rounds=3)
def prune(source: str | int) -> Race:
    training, test = training_and_test(source)
    return Race(
        lambda gpt2, texts: gpt2.prune(texts, 16_384)[0],
        lambda: [training],
        baselines={"`truncate`": lambda gpt2, _: gpt2.truncate(16_384)[0]},
        setup=lambda _: tokenizer("gpt2"),
        apart=True,
        summary=lambda tok: (tok.vocab_size, tokens_on(test)(tok)),
        agree=lambda ours, theirs: ours[0] == theirs[0],
        note=lambda found: change_from("`truncate`")({name: tokens for name, (_, tokens) in found.items()}),
    )


def with_sentencepiece(lines: list[str], vocab_size: int) -> Any:
    """Train with Llama 2's settings."""
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=vocab_size,
        model_type="bpe",
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        character_coverage=0.9995,
        max_sentence_length=1 << 20,
        num_threads=cores(),
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@row("Train 16,000 ids over characters on {} bytes", large=13 * MB, required=2, aim=5, rounds=3, one_core=True)
def train_characters(size: int) -> Race:
    training, test = (
        [line for text in texts for line in text.splitlines() if line] for texts in training_and_test(size * 10 // 9)
    )
    return Race(
        lambda lines: Tokenizer.train(lines, 16_000, byte_fallback=True),
        lambda: [training],
        peers={"sentencepiece": lambda lines: with_sentencepiece(lines, 16_000)},
        apart=True,
        summary=lambda tok: sum(len(tok.encode(line)) for line in test),
        agree=lambda ours, theirs: ours <= 1.01 * theirs,
        note=change_from("sentencepiece"),
    )


def translations() -> dict[str, dict[str, str]]:
    """VLC's messages in each language, by their English."""
    path = CACHE / "text" / "translations.pickle"
    if not path.exists():
        found = {}
        with make_corpus.unpacked("vlc-l10n") as (_, root):
            for catalogue in sorted(root.rglob("vlc.mo")):
                messages = gettext.GNUTranslations(io.BytesIO(catalogue.read_bytes()))._catalog
                found[catalogue.parts[-3]] = {key: messages[key] for key in messages if key and isinstance(key, str)}
        path.write_bytes(pickle.dumps(found))
    return pickle.loads(path.read_bytes())


def languages(count: int) -> tuple[Texts, Texts, Texts]:
    """Training, parallel and test text in the languages that have most messages."""
    found = translations()
    chosen = {name: found[name] for name in sorted(found, key=lambda name: -len(found[name]))[:count]}
    shared = sorted(set.intersection(*map(set, chosen.values())))
    parallel, test = shared[::10], shared[1::10]
    kept_back = {*parallel, *test}
    return (
        {name: [texts[key] for key in texts if key not in kept_back] for name, texts in chosen.items()},
        {name: [texts[key] for key in parallel] for name, texts in chosen.items()},
        {name: [texts[key] for key in test] for name, texts in chosen.items()},
    )


@row("Train 32,000 ids with parity, {} languages", large=30, required=40, aim=100, one_core=True, environment="interop")
def train_parity(count: int) -> Race:
    (training, parallel, test), ids = languages(count), 1000 if settings.quick else 32_000

    def with_tokenizers(texts: Texts) -> Any:
        import tokenizers

        theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
        theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = tokenizers.trainers.ParityBpeTrainer(num_merges=ids - 256)
        trainer.train_from_iterator(theirs, train_iterators=[*texts.values()], dev_iterators=[*parallel.values()])
        return theirs

    return Race(
        lambda texts: Tokenizer.train(texts, ids, split="gpt2", parity=parallel),
        lambda: [training],
        peers={"tokenizers": with_tokenizers},
        apart=True,
        summary=lambda tok: sum(len(tok.encode(text)) for texts in test.values() for text in texts),
        agree=lambda ours, theirs: ours <= 1.01 * theirs,  # ties are broken in another way
        note=change_from("tokenizers"),
    )
