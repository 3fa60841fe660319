import io
import itertools
import random
import re
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
from corpus_tools import in_blocks, sized
from generators import NAMED_SPLITS, odd_model, random_text

from bpe_nbdev import Corpus, PieceCounts, Tokenizer
from bpe_nbdev.cli import main
from bpe_nbdev.core.pipeline import count_pieces, model_from_merges
from bpe_nbdev.core.steps import split_steps
from bpe_nbdev.corpus.options import Sizes
from bpe_nbdev.engine import Engine
from bpe_nbdev.engine.jobs import documents_in, jobs
from bpe_nbdev.training.counting import ForcedCutter

END = "<|endoftext|>"


def zipf_lines(count, seed=0):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [" ".join(rng.choices(words, cum_weights=weights, k=12)) for _ in range(count)]


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "lines.txt"
    path.write_text("\n".join(zipf_lines(6000)))
    return path


@pytest.mark.parametrize("split", [*NAMED_SPLITS, re.compile(r"[a-z]+")])
def test_counts_equal_the_plain_ones_and_survive_a_file(split, tmp_path):
    rng = random.Random(1)
    texts = [random_text(rng, extra=[END]) for _ in range(40)]
    counts = PieceCounts.from_corpus(texts, split, [END])
    assert list(counts.items()) == list(count_pieces(texts, model_from_merges([], split_steps(split), [END])).items())
    assert sum(PieceCounts.from_corpus(half, split, [END]) for half in (texts[:15], texts[15:])) == counts
    counts.save(tmp_path / "a.counts")
    assert PieceCounts.load(tmp_path / "a.counts") == counts
    direct = Tokenizer.train(texts, 280, split=split, special_tokens=[END], tie_break="first")
    for stand_in in counts, tmp_path / "a.counts":
        assert Tokenizer.train(stand_in, 280, tie_break="first") == direct


def test_counts_have_64_bits(tmp_path):
    counts = PieceCounts({b"cd": 5, b"ab": 3_000_000_000}, split="gpt2")
    assert Tokenizer.train(counts, 257).merges == [(97, 98)]
    (counts + counts).save(tmp_path / "a")
    assert dict(PieceCounts.load(tmp_path / "a").items()) == {b"cd": 10, b"ab": 6_000_000_000}
    assert Tokenizer.train(PieceCounts({b"cd": 5, b"ab": 2**32 + 1}), 257).merges == [(97, 98)]
    with pytest.raises(ValueError, match="scale the counts down"):
        PieceCounts({b"a": 2**63}) + PieceCounts({b"a": 2**63})


def test_training_from_counts():
    counts = PieceCounts({b"low": 5, b"lower": 2, b"widest": 3, b"newest": 6}, split="gpt2")
    tok = Tokenizer.train(counts, 259, tie_break="bytes", special_tokens=[END])
    assert [tuple(map(tok.token_bytes, pair)) for pair in tok.merges] == [(b"s", b"t"), (b"e", b"st")]


def test_special_tokens_are_not_counted():
    assert list(PieceCounts.from_corpus(f"ab{END}" * 5, special_tokens=[END]).items()) == [(b"ab", 5)]


def test_counts_that_do_not_suit():
    counts = PieceCounts.from_corpus("the <b> cat", "gpt2", [END])
    with pytest.raises(ValueError, match="made with the split gpt2, and the tokenizer's is llama3"):
        Tokenizer.train(counts, 260, split="llama3")
    with pytest.raises(ValueError, match="leave out the special tokens"):
        Tokenizer.train(counts, 260, special_tokens=["<s>"])
    with pytest.raises(ValueError, match="seems to hold '<b>'"):
        Tokenizer.train(counts, 260, special_tokens=[END, "<b>"])
    assert Tokenizer.train(counts, 260, pad_token="<pad>").special_tokens == {END: 258, "<pad>": 259}


@pytest.mark.parametrize("counts", [{b"a": -1}, {b"a": 1.5}, {1: 1}, {b"a": 2**64}, [b"a"]])
def test_bad_counts(counts):
    with pytest.raises((TypeError, ValueError), match="must"):
        PieceCounts(counts)


def test_damaged_files(tmp_path):
    path = tmp_path / "a.counts"
    PieceCounts({b"the": 3, b" cat": 1}).save(path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in whole[:place], whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="a.counts (is damaged|is not a file of|holds counts in format)"):
                PieceCounts.load(path)


@pytest.mark.parametrize("seed", range(40))
def test_stretches_do_not_depend_on_blocks(seed):
    rng = random.Random(seed)
    engine = Engine.of(odd_model(seed, rng.choice(NAMED_SPLITS)))
    text = b"".join(random_text(rng, 400, extra=["<s>", "ab"]) for _ in range(30))

    def cut(size):
        cutter = ForcedCutter(engine, for_counting=True, reach=50)
        return [b"".join(documents_in(job)) for job in jobs(in_blocks(text, size), 50, cutter)]

    assert cut(1 + len(text)) == cut(13) == cut(700)


@pytest.mark.parametrize("documents", ["file", "line"])
def test_dropping_is_reported_and_is_the_same_everywhere(text_file, documents):
    corpus = sized(Corpus(text_file, documents=documents), Sizes(part_bytes=100_000))
    exact = Counter(dict(PieceCounts.from_corpus(corpus).items()))
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, get_context("spawn")) as process:
        ways = [{"threads": 1}, {"threads": 3}, {"executor": threads, "threads": 2}, {"executor": process}]
        with pytest.warns(UserWarning, match="the rarest pieces were dropped") as said:
            first, *others = (PieceCounts.from_corpus(corpus, max_memory="500kB", **way) for way in ways)
        assert list(PieceCounts.from_corpus(corpus, executor=threads).items()) == list(exact.items())
    assert others == [first] * 3
    kept = Counter(dict(first.items()))
    lost = exact - kept
    assert kept <= exact and len(kept) < len(exact) / 3
    assert first.dropped[:2] == (lost.total(), sum(len(piece) * count for piece, count in lost.items()))
    assert [f"{lost.total():,} occurrences" in str(warning.message) for warning in said] == [True] * 4
    assert kept.most_common(30) == exact.most_common(30)


def test_equally_rare_pieces_are_kept_from_all_over_the_corpus():
    with pytest.warns(UserWarning, match="rarest"):
        kept = PieceCounts({f"{number:04}": 1 for number in range(4000)}).within(1000 * (24 * 4 + 96))
    by_quarter = Counter(piece[:1] for piece, _ in kept.items())
    assert len(by_quarter) == 4 and min(by_quarter.values()) > 150


def test_a_corpus_that_fits_loses_nothing(text_file):
    counts = PieceCounts.from_corpus(text_file)
    just_enough = sum(24 * len(piece) + 96 for piece, _ in counts.items())
    assert PieceCounts.from_corpus(text_file, max_memory=just_enough) == counts
    for corpus in text_file, counts:
        with pytest.warns(UserWarning, match=r"dropped: 1 occurrences"):
            Tokenizer.train(corpus, 260, max_memory=just_enough - 1)
    with pytest.raises(ValueError, match="room for no piece"):
        Tokenizer.train(text_file, 260, max_memory=4)


def test_unsplit_training_is_refused_early(text_file, monkeypatch):
    lines = iter(zipf_lines(3000))
    with pytest.raises(ValueError, match=r"at least .*limit is 100.0 kB: use a split .* sample_bytes=.* max_memory="):
        Tokenizer.train(lines, 300, split=None, max_memory="100kB", threads=1)
    assert len(list(lines)) > 2500
    estimate = f"about {24 * text_file.stat().st_size / 1e6:.1f} MB"
    with pytest.raises(ValueError, match=estimate):
        Tokenizer.train(text_file, 300, split="none", max_memory="1MB")
    monkeypatch.setattr("bpe_nbdev.training.memory.machine_memory", lambda: 10**6)
    with pytest.raises(ValueError, match=estimate):
        Tokenizer.train(text_file, 300, split="none")
    assert Tokenizer.train(Corpus(text_file, sample_bytes=20_000), 300, split="none").vocab_size == 300


def test_workers_report_what_they_skip_once(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_text('{"text": "the cat"}\nbroken\n' * 30)
    with ThreadPoolExecutor(2) as pool:
        for way in {"executor": pool}, {"max_memory": "1MB"}:
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                PieceCounts.from_corpus(sized(Corpus(tmp_path, errors="skip"), Sizes(part_bytes=100)), **way)
            assert [": 30)" in str(warning.message) for warning in said] == [True]
        with pytest.raises(ValueError, match="line 2"):
            PieceCounts.from_corpus(tmp_path, executor=pool)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"text")))
        with pytest.raises(ValueError, match="standard input"):
            PieceCounts.from_corpus(Corpus("-"), executor=pool)


STREAMED = """
import sys
from bpe_nbdev import Tokenizer
text = sys.stdin.buffer.read()
copies = (text + b"." for _ in range(int(sys.argv[1])))
print(Tokenizer.train(copies, 600, threads=1).fingerprint)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_the_corpus(text_file):
    megabyte = (text_file.read_bytes() * 3)[:1_000_000]
    few, many = (
        subprocess.check_output([sys.executable, "-c", STREAMED, copies], input=megabyte).split()
        for copies in ("10", "1000")
    )
    assert few[0] == many[0]
    assert int(many[1]) < 1.2 * int(few[1])


def test_the_commands(text_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "more.txt").write_text("the cat sat")
    for name, text in ("a", str(text_file)), ("b", "more.txt"):
        assert main(["count", text, "--split", "gpt2", "--special", END, "-o", f"{name}.counts"]) == 0
    assert main(["count", "a.counts", "b.counts", "-o", "sum.counts"]) == 0
    expected = Tokenizer.train([text_file, "the cat sat"], 300, split="gpt2", special_tokens=[END])
    for files in ["a.counts", "b.counts"], ["sum.counts"]:
        assert main(["train", *files, "--vocab-size", "300", "-o", "tok.bpe"]) == 0
        assert Tokenizer.load("tok.bpe") == expected
    for mistake, message in {
        "train a.counts --split llama3 --vocab-size 300 -o tok.bpe": "made with the split gpt2",
        "train a.counts --sample-bytes 9 --vocab-size 300 -o tok.bpe": "holds counts, not text",
        "train a.counts more.txt --vocab-size 300 -o tok.bpe": "more.txt is not a file of piece counts",
        "train more.txt --max-memory lots --vocab-size 300 -o tok.bpe": "such as 500MB",
        "train more.txt --max-memory 100 --split none --vocab-size 300 -o tok.bpe": "use a split",
        "count more.txt -o more.txt": "does not hold counts",
    }.items():
        assert main(mistake.split()) == 1
        assert message in capsys.readouterr().err
    assert Tokenizer.load("tok.bpe") == expected
    assert (tmp_path / "more.txt").read_text() == "the cat sat"


def test_saving_replaces_only_counts(tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_text("a year's work")
    with pytest.raises(ValueError, match="would be lost"):
        PieceCounts({b"a": 1}).save(path)
    assert path.read_text() == "a year's work"
    for count in 1, 2:
        PieceCounts({b"a": count}).save(tmp_path / "a.counts")
    assert list(PieceCounts.load(tmp_path / "a.counts").items()) == [(b"a", 2)]


def test_a_mixture_by_name():
    sources, expected = {"en": "the cat", "de": "die Katze"}, PieceCounts.mix(["the cat", "die Katze"], [1, 3])
    assert PieceCounts.mix(sources, [1, 3]) == PieceCounts.mix(sources, {"de": 3, "en": 1}) == expected
    with pytest.raises(ValueError, match="the same keys"):
        PieceCounts.mix(sources, {"en": 1, "fr": 3})
