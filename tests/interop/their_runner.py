"""Run another library's tests, and write what happened: `python their_runner.py LIBRARY ENGINE REPORT TEST...`.

ENGINE is `ours` or `stock`. Nothing is downloaded: a test that wants a file which is not here is skipped, or fails.
"""

import json
import os
import sys
from pathlib import Path

import pytest

import bpe_nbdev
from bpe_nbdev import _engine
from bpe_nbdev.engine import Engine


class Recorder:
    """Keeps the worst outcome of each test, and counts the calls of our engine."""

    def __init__(self):
        self.outcomes, self.engine_calls = {}, 0
        Engine.encode = self.counting(Engine.encode)
        Engine.encode_many = self.counting(Engine.encode_many)
        for name in "take_shortcut", "try_call_transformers", "try_encode_transformers":
            setattr(_engine, name, self.counting(getattr(_engine, name)))  # before the patch imports their users

    def counting(self, function):
        def counted(*args, **options):
            result = function(*args, **options)
            self.engine_calls += result is not None  # a shortcut may decline
            return result

        return counted

    def pytest_runtest_logreport(self, report):
        if self.outcomes.get(report.nodeid, "passed") == "passed":
            self.outcomes[report.nodeid] = report.outcome


def main(library, engine, report, *tests):
    os.environ["HF_HUB_OFFLINE"] = "1"
    if library == "tiktoken":
        import tiktoken.load

        tiktoken.load.read_file = lambda address: pytest.skip(f"{address} is not in the cache")
    recorder = Recorder()
    if engine == "ours":
        getattr(bpe_nbdev, f"patch_{library}")()
    pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", "--rootdir=.", *tests], plugins=[recorder])
    Path(report).write_text(json.dumps(vars(recorder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
