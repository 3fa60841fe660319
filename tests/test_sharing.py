"""One tokenizer gives the same ids in any thread or process, however long it is used."""

import itertools
import multiprocessing
import random
import sysconfig
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from corpus_tools import sized, small
from generators import ADDED, random_text, trained_model

from bpe_nbdev import Tokenizer
from bpe_nbdev.engine.encoder import BpeEncoder
from bpe_nbdev.engine.encoding import choose

TEXTS = [random_text(random.Random(seed), extra=ADDED) * (1 + seed % 2 * 12) for seed in range(24)]


@pytest.fixture
def tok():
    return Tokenizer(trained_model(1, "llama3"))


def use(tok, text):
    ids = tok.encode(text)
    with_options = tok.encode(text, allowed_special="all"), tok.encode(text, dropout=0.3, seed=1)
    return ids, with_options, tok.decode_bytes(ids), tok.encode_batch([text, text]).tolist()


def test_many_threads_share_a_tokenizer(tok):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(use, [tok] * 48, TEXTS * 2))
    assert results == [use(Tokenizer(tok.model), text) for text in TEXTS] * 2


def test_our_own_threads_encode_and_train_alike(tok):
    texts = TEXTS * 4
    encoder = BpeEncoder(tok._engine, choose(tok.model), job_bytes=20_000)  # many jobs from little text
    assert (encoder.encode_all(texts, threads=4)[0] == tok.encode_batch(texts, threads=1).ids).all()
    assert Tokenizer.train(sized(texts, small(20_000)), 300, threads=4) == Tokenizer.train(texts, 300, threads=1)


def test_a_spawned_worker(tok):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(use, tok, TEXTS[1]).result(120) == use(tok, TEXTS[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_the_tokenizer_is_at_work(tok):
    long_text = b" ".join(TEXTS) * 30
    expected = tok.encode_array(long_text, threads=2)

    def in_child():
        assert (tok.encode_array(long_text, threads=2) == expected).all()

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(lambda: [len(tok.encode(long_text)) for _ in range(5)])
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(120)
    assert (child.exitcode, busy.result()) == (0, [len(expected)] * 5)


@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: memoryview(text).toreadonly()])
def test_a_text_that_other_threads_change_is_read_as_it_was_at_one_moment(wrap):
    tok, done = Tokenizer.from_merges([], split="gpt2"), threading.Event()
    versions = [b" one two" * 100_000, b" six ten" * 100_000]
    text = bytearray(versions[0])

    def rewrite():
        for version in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(versions)):
            memoryview(text)[:] = version

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        seen = {bytes(tok.encode(wrap(text))) for _ in range(20)}
    finally:
        done.set()
        writer.join()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # the writer takes no lock, so a copy may hold some of each
        assert all(
            len(copy) == len(text) and all(map(tuple.__contains__, zip(*versions, strict=True), copy)) for copy in seen
        )
    else:
        assert seen <= set(versions)
