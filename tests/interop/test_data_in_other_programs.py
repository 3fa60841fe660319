"""Shards in their real consumers, and corpora from their real producers."""

import dask.bag
import datasets
import distributed
import fsspec
import pytest
from datatrove.utils.dataset import DatatroveFileDataset
from megatron.core.datasets.indexed_dataset import IndexedDataset
from moto.server import ThreadedMotoServer

from bpe_nbdev import Corpus, TokenDataset, Tokenizer, write_shards

TEXTS = [f"Story {number}: é" + " cat" * (number % 7) for number in range(200)]
SMALL = Tokenizer.from_merges([(99, 97)], special_tokens=["<|endoftext|>"])
LARGE = Tokenizer.from_merges([(99, 97)], special_tokens={"<|endoftext|>": 70_000})


@pytest.mark.parametrize("tok", [SMALL, LARGE], ids=["16 bits", "32 bits"])
def test_megatron_and_datatrove_read_our_shards(tok, tmp_path):
    write_shards(tok, TEXTS, tmp_path / "megatron", format="megatron")
    theirs = IndexedDataset(str(tmp_path / "megatron/train_000000"))
    assert [theirs[i].tolist() for i in range(len(theirs))] == tok.encode_batch(TEXTS, eos=True).tolist()
    write_shards(tok, TEXTS, tmp_path / "bin", dtype="uint16" if tok is SMALL else "uint32")
    ours = TokenDataset(tmp_path / "bin", 16)
    theirs = DatatroveFileDataset(str(tmp_path / "bin/train_000000.bin"), 16, token_size=2 if tok is SMALL else 4)
    assert [theirs[i]["input_ids"].tolist()[:-1] for i in range(len(theirs))] == [x.tolist() for x, _ in ours]


def test_folders_that_datasets_and_dask_write(tmp_path):
    data = datasets.Dataset.from_dict({"text": TEXTS, "meta": [{"tags": [text, "x"]} for text in TEXTS]})
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "arrow", num_shards={"train": 3})
    assert list(Corpus(tmp_path / "arrow")) == TEXTS == list(Corpus(tmp_path / "arrow", field="meta.tags.*"))[::2]
    frame = dask.bag.from_sequence([{"text": text} for text in TEXTS], npartitions=3).to_dataframe()
    with dask.config.set(scheduler="synchronous"):
        frame.to_parquet(tmp_path / "dask", write_metadata_file=True)
    assert list(Corpus(tmp_path / "dask")) == TEXTS


def test_a_corpus_in_s3(tmp_path, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "test", "secret": "test"})
        store = fsspec.filesystem("s3")
        store.mkdir("crawl")
        datasets.Dataset.from_dict({"text": TEXTS[100:]}).to_parquet(tmp_path / "b.parquet")
        store.pipe({"crawl/a/x.txt": "\n".join(TEXTS[:100]).encode(), "crawl/.hidden": b"\0"})
        store.put(str(tmp_path / "b.parquet"), "crawl/b.parquet")
        corpus = Corpus("s3://crawl", documents="line")
        assert list(corpus) == TEXTS == [text for part in corpus.parts(500) for text in part]
        assert list(Corpus("s3://crawl/*.parquet")) == TEXTS[100:]
        options = {
            "processes": False,
            "protocol": "tcp://",
            "n_workers": 2,
            "dashboard_address": None,
            "host": "127.0.0.1",
        }
        with distributed.Client(**options) as client:
            manifest = write_shards(SMALL, corpus, tmp_path / "out", executor=client.get_executor(pure=False))
        assert manifest["shards"] == write_shards(SMALL, TEXTS, tmp_path / "plain")["shards"]
    finally:
        server.stop()
