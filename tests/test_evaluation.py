"""Measures against plain counting, pictures against the encoder, and their commands."""

import io
import json
import math
import random
import re
import sys
from collections import Counter
from html.parser import HTMLParser
from pydoc_data.topics import topics

import pytest
from corpus_tools import sized, small
from generators import ADDED, NAMED_SPLITS, odd_model, random_text
from matplotlib.figure import Figure

from bpe_nbdev import (
    BasicTokenizer,
    CharTokenizer,
    OpTokenizer,
    SimpleVocab,
    Tokenizer,
    as_tokenizer,
    compare,
    evaluate,
    plot_comparison,
    plot_compression,
)
from bpe_nbdev.analysis.showing import visible
from bpe_nbdev.cli import main

PROSE = list(topics.values())[:20]
TEXTS = [*PROSE[:3], "", "Ça va?\u3000中文 😀\n"]
HOSTILE = '<script>alert(1)</script>"><img src=x onerror=a>&amp; $x^$ \x1b[2J\x9b\r\x07\u202e\0'


@pytest.fixture(scope="module")
def tok():
    return Tokenizer.train(PROSE, 600, special_tokens=["<|endoftext|>"])


def basic():
    tokenizer = BasicTokenizer()
    tokenizer.train(PROSE[0], 300)
    return tokenizer


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tokenizer.train(PROSE, 500),
        basic,
        lambda: CharTokenizer.build(PROSE),
        lambda: SimpleVocab.build(PROSE),
        lambda: OpTokenizer.build(PROSE[:2], mode="text"),
    ],
)
def test_measures_equal_plain_counting(make):
    tokenizer = make()
    result, plain = evaluate(tokenizer, sized(iter(TEXTS), small(1000, block_bytes=7))), as_tokenizer(tokenizer)
    uses = Counter(token_id for text in TEXTS for token_id in plain.encode(text))
    tokens = uses.total()
    entropy = math.log2(sum((count / tokens) ** 2.5 for count in uses.values())) / (1 - 2.5)
    assert result.tokens == tokens and result.vocabulary_used == len(uses) / plain.vocab_size
    assert result.bytes_per_token == len("".join(TEXTS).encode()) / tokens
    assert result.characters_per_token == len("".join(TEXTS)) / tokens
    assert result.tokens_per_word == tokens / len(" ".join(TEXTS).split())
    assert result.renyi_efficiency == pytest.approx(entropy / math.log2(plain.vocab_size))


def test_odd_tokens_and_odd_text():
    a, b, c = b"abc"
    result = evaluate(Tokenizer.from_merges([(b, c), (a, b), (257, c), (0xE4, 0xB8), (259, 0xAD)]), b"\xff\xfe")
    assert (result.unreachable_tokens, result.partial_character_tokens, result.characters) == (1, 129, 2)
    assert evaluate(Tokenizer.from_merges([]), " \n").tokens_per_word is None
    with pytest.raises(ValueError, match="not UTF-8 at byte 1"):
        evaluate(CharTokenizer.build(["a"]), b"a\xff")


def test_comparing_reads_each_corpus_once(tok):
    tokenizers = {"BPE": tok, "bytes": tok.truncate(257)[0]}
    comparison = compare(tokenizers, {"once": iter(PROSE), "twice": iter(PROSE * 2)})
    assert [row["relative_cost"] for row in json.loads(json.dumps(comparison.rows()))] == [1, 2, 1, 2]
    assert comparison["BPE"]["once"] == evaluate(tok, PROSE) != comparison["bytes"]["once"]
    with pytest.raises(TypeError, match="dictionary"):
        compare([tok], {"prose": PROSE})
    with pytest.raises(ValueError, match="no corpora"):
        compare(tokenizers, {})


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_pictures_show_what_the_encoder_does(split):
    for seed in range(12):
        tok, rng = Tokenizer(odd_model(seed, split)), random.Random(seed)
        text = random_text(rng, 40, [*ADDED, "aab", "ab 1"])[:300].translate(None, b"\0s\xff!")
        ids, view = tok.encode(text, allowed_special="all"), tok.show(text, allowed_special="all")
        assert tok.explain(text, allowed_special="all").ids == [token.id for token in view.tokens] == ids
        assert "".join(token.label for token in view.tokens).replace("⋯", "") == visible(tok.decode_bytes(ids))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_text_stays_text(tok):
    whole = tok.with_special_tokens([HOSTILE])
    pictures = [
        draw(HOSTILE, allowed_special=allowed) for draw in (whole.show, whole.explain) for allowed in ((), "all")
    ]
    for shown in [*pictures, compare({HOSTILE: tok}, {HOSTILE: "text"})]:
        page = Page(shown._repr_html_())
        assert not page.names & {"script", "img", "src", "onerror"} and {"<", ">", "&"} <= set(page.text)
        assert page.text.isprintable() and str(shown).replace("\n", "").isprintable()
    for picture in pictures:
        assert re.sub(r"\x1b\[[\d;]+m|\n", "", picture.text(color=True)).isprintable()


def test_colour_is_for_terminals_only(tok, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" not in str(tok.show("text"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b" in str(tok.show("text"))
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in str(tok.show("text"))


def test_empty_pictures(tok):
    assert Page(tok.show("").html()).text == "0 tokens" and "0 merges" in tok.explain("").html()


def test_plots_hold_the_measures_under_any_name(tok):
    left, right = (figure := Figure()).subplots(1, 2)
    names = ["_hidden", r"$\nonsense$"]
    plot_compression(tok, dict.fromkeys(names, TEXTS), sizes=[400, 300], ax=left)
    retrained = [Tokenizer.train(PROSE, size, special_tokens=["<|endoftext|>"]) for size in (300, 400)]
    assert list(left.lines[0].get_ydata()) == [evaluate(smaller, TEXTS).bytes_per_token for smaller in retrained]
    plot_comparison(compare(dict.fromkeys(names, tok), dict.fromkeys(names, "a b")), "tokens", ax=right)
    assert [bar.get_height() for bar in right.patches] == [tok.count("a b")] * 4
    assert len(left.get_legend().get_texts()) == len(right.get_legend().get_texts()) == 2
    figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize("parallel, heights", [(False, [2, 1]), (True, [1, 3])], ids=["any texts", "translations"])
def test_the_default_plot_shows_cost_only_for_translations(parallel, heights):
    results = compare({"ours": Tokenizer.from_merges([(97, 98)])}, {"a": "ab", "b": "xyz"}, parallel=parallel)
    assert [bar.get_height() for bar in plot_comparison(results, ax=Figure().subplots()).patches] == heights


def test_commands(tok, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()[status != 0]

    def by_id(report):
        return {int(token_id): value for token_id, value in report.items()}

    monkeypatch.chdir(tmp_path)
    tok.save("tok.bpe")
    for name, text in zip("ab", PROSE, strict=False):
        (tmp_path / f"{name}.txt").write_bytes(text.encode())

    report = json.loads(run("extend tok.bpe a.txt b.txt --vocab-size 650 --special <t> -o big.bpe --json"))
    big = tok.extend(PROSE[:2], 650, special_tokens=["<t>"])
    assert (Tokenizer.load("big.bpe"), by_id(report["spellings"])) == (big, big.new_token_spellings(tok))
    for line, expected in ("prune tok.bpe a.txt", tok.prune(PROSE[0], 400)), ("truncate tok.bpe", tok.truncate(400)):
        report = json.loads(run(f"{line} --vocab-size 400 -o small.bpe --json"))
        assert (Tokenizer.load("small.bpe"), by_id(report["new_ids"])) == expected
    run("train a.txt b.txt --vocab-size 400 --superword-after 350 -o super.bpe")
    assert Tokenizer.load("super.bpe") == Tokenizer.train(PROSE[:2], 400, superword_after=350)

    comparison = compare({"tok.bpe": tok, "big.bpe": big}, {"a.txt": PROSE[0], "b.txt": PROSE[1]})
    assert json.loads(run("compare tok.bpe a.txt b.txt --with big.bpe --json")) == {"rows": comparison.rows()}
    assert run("show tok.bpe café") == f"{tok.show('café')}\n"
    assert Page(run("show tok.bpe café --explain --html")).text == Page(tok.explain("café").html()).text + "\n"
    assert "not a tokenizer" in run("prune tok.bpe a.txt --vocab-size 400 -o a.txt", 1)
    assert "is the total" in run("extend tok.bpe a.txt --vocab-size 50 -o big.bpe", 1)


def test_fairness_is_reported_and_drawn():
    corpora = {"one": "ab" * 5, "two": "cd" * 5, "$three": "cd" * 15}
    tokenizers = {"bytes": Tokenizer.from_merges([]), "ab": Tokenizer.from_merges([(97, 98)])}
    comparison = compare(tokenizers, corpora, parallel=True)
    assert comparison.worst_cost == {"bytes": 3, "ab": 6}
    assert comparison.gini == pytest.approx({"bytes": 4 * 20 / (6 * 50), "ab": 2 * (5 + 25 + 20) / (6 * 45)})
    assert [row["worst_cost"] for row in comparison.rows()] == [3, 3, 3, 6, 6, 6]
    assert str(comparison).splitlines()[-1].split() == ["ab", "$three", "6.00", "0.370"]
    assert "0.370" in comparison._repr_html_()
    ax = plot_comparison(comparison, ax=Figure().subplots())
    assert [line.get_ydata()[0] for line in ax.lines] == [3, 6]
    assert ax.get_legend().get_texts()[1].get_text() == "ab\nworst 6.00, Gini 0.370"
    unrelated = compare(tokenizers, corpora)
    assert "Gini" not in str(unrelated)
    with pytest.raises(ValueError, match="only between translations"):
        _ = unrelated.gini


def test_the_curve_of_a_tokenizer_over_characters_starts_at_its_characters():
    tok = Tokenizer.train("the café, the cat", 274, byte_fallback=True)
    ax = plot_compression(tok, {"text": "the café"}, ax=Figure().subplots())
    assert ax.lines[0].get_xydata()[0].tolist() == [259 + len(set("the café,")), 1]
