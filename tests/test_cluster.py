"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
import distributed
import pytest
from corpus_tools import sized
from shard_tools import END, contents, stories, write_json_lines

from bpe_nbdev import Corpus, Tokenizer, write_shards
from bpe_nbdev.cli import main
from bpe_nbdev.corpus.options import Sizes

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# A worker with this preloaded is killed in the middle of a task: on cue, as it opens one of the corpus's files.
PRELOAD = """
import os, signal, sys

def die_on_cue(event, arguments):
    if event == "open" and isinstance(arguments[0], str) and arguments[0].endswith("5.jsonl"):
        try:
            os.rename("kill the next reader", f"killed {os.getpid()}")
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_on_cue)
"""


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.workers = folder, stack, []
        (folder / "cue.py").write_text(PRELOAD)
        scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        self.scheduler = scheduler
        deadline, file = time.monotonic() + 60, folder / "scheduler.json"
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address))

    def start(self, *arguments):
        process = subprocess.Popen([Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK], cwd=self.folder)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def fill(self):
        """Have two workers alive."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            options = ["--no-nanny", "--nthreads", "1", "--local-directory", ".", "--preload", "cue.py"]
            self.workers.append(self.start("worker", self.address, *options))
        self.client.wait_for_workers(2, timeout=60)

    @contextmanager
    def killing_a_worker(self):
        self.fill()
        (self.folder / "kill the next reader").touch()
        yield self.client.get_executor()
        assert [worker.returncode for worker in self.workers if worker.poll()] == [-signal.SIGKILL]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


def in_parts(corpus):
    return sized(corpus, Sizes(part_bytes=30_000))


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    for number in range(9):
        write_json_lines(tmp_path / "files" / f"{number}.jsonl", stories(200 * (number + 1), number))
    return tmp_path / "files"


@pytest.mark.filterwarnings("ignore:to fit in max_memory")
def test_a_killed_worker_changes_no_byte(cluster, files, tmp_path):
    train = partial(Tokenizer.train, in_parts(files), 400, special_tokens=[END], tie_break="first", max_memory="60kB")
    alone = train()
    with cluster.killing_a_worker() as executor:
        assert train(executor=executor) == alone
    options = {"format": "megatron", "shard_tokens": 20_000, "validation_fraction": 0.1}
    write_shards(alone, in_parts(files), tmp_path / "alone", **options)
    with cluster.killing_a_worker() as executor:
        write_shards(alone, in_parts(files), tmp_path / "shared", executor=executor, **options)
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")
    assert len(contents(tmp_path / "shared")) > 10


def test_the_driver_reads_no_text_and_gets_the_same_bytes(cluster, files, tmp_path, monkeypatch):
    alone = Tokenizer.train(files, 400, special_tokens=[END])
    manifest = write_shards(alone, files, tmp_path / "alone")
    cluster.fill()
    monkeypatch.delattr("bpe_nbdev.corpus.planning.read_source")  # in this process only
    with pytest.raises(NameError):
        Tokenizer.train(files, 400)
    executor = cluster.client.get_executor()
    assert Tokenizer.train(in_parts(files), 400, special_tokens=[END], executor=executor) == alone
    assert write_shards(alone, in_parts(files), tmp_path / "shared", executor=executor) == manifest
    assert (
        main(["count", str(files), "--special", END, "-o", str(tmp_path / "a.counts"), "--scheduler", cluster.address])
        == 0
    )
    assert Tokenizer.train(tmp_path / "a.counts", 400) == alone
    saved, on_cluster = str(tmp_path / "a.bpe"), ["--scheduler", cluster.address]
    assert main(["train", str(files), "--vocab-size", "400", "--special", END, "-o", saved, *on_cluster]) == 0
    assert main(["shard", saved, str(files), "-o", str(tmp_path / "by command"), *on_cluster]) == 0
    assert contents(tmp_path / "by command") == contents(tmp_path / "alone")


def test_equal_parts_are_each_written(cluster, files, tmp_path):
    tok, repeated = Tokenizer.from_merges([], special_tokens=[END]), in_parts(Corpus([files / "0.jsonl"] * 8))
    cluster.fill()
    shared = write_shards(tok, repeated, tmp_path / "shared", executor=cluster.client.get_executor())
    assert shared == write_shards(tok, repeated, tmp_path / "alone")


def test_a_worker_that_dies_just_after_its_result_is_fetched(cluster, files, tmp_path, monkeypatch):
    tok, gather, killed = Tokenizer.from_merges([], special_tokens=[END]), cluster.client._gather, []

    async def gather_and_kill(futures, *arguments, **options):
        results = await gather(futures, *arguments, **options)
        if not killed:
            killed.extend(cluster.workers)
            for worker in killed:
                worker.kill(), worker.wait()
            while futures[0].status == "finished":  # until the client has heard of the loss
                await asyncio.sleep(0.01)
            refill.start()
        return results

    refill = threading.Thread(target=cluster.fill)
    cluster.fill()
    monkeypatch.setattr(cluster.client, "_gather", gather_and_kill)
    shared = write_shards(tok, in_parts(files), tmp_path / "shared", executor=cluster.client.get_executor())
    refill.join()
    assert killed and shared == write_shards(tok, files, tmp_path / "alone")


@pytest.mark.parametrize("way", ["closes", "is killed"])
def test_a_scheduler_that_goes_away_is_an_error(way, files, tmp_path):
    with ExitStack() as stack:
        own = Cluster(tmp_path, stack)  # with no workers, so the tasks wait

        def documents():
            yield from ["some text " * 4000] * 3
            threading.Timer(0.3, own.scheduler.terminate if way == "closes" else own.scheduler.kill).start()

        executor = own.client.get_executor()
        for corpus in documents(), files:
            with pytest.raises(RuntimeError, match="scheduler went away"):
                Tokenizer.train(in_parts(corpus), 300, executor=executor)


def test_mistakes(cluster, files, tmp_path, capsys):
    cluster.fill()
    with pytest.raises(TypeError, match=r"client.get_executor\(\)"):
        Tokenizer.train(files, 300, executor=cluster.client)
    (files / "3.jsonl").write_text('{"text": "fine"}\nbroken\n')
    assert main(["count", str(files), "-o", str(tmp_path / "a.counts"), "--scheduler", cluster.address]) == 1
    assert "3.jsonl, line 2" in capsys.readouterr().err


def test_a_scheduler_that_does_not_answer(files, tmp_path, capsys):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(["count", str(files), "-o", str(tmp_path / "a.counts"), "--scheduler", address]) == 1
    assert f"error: no Dask scheduler answers at {address}" in capsys.readouterr().err
