"""Real PyTorch and TensorFlow consume the batches. Each runs in a process of its own, as they do not mix well."""

import subprocess
import sys

from pages import code

LOADERS = """
import math

assert step == 2 * (len(train) // 32)
assert validation_loss() < math.log(tok.vocab_size) / 2
for start in "fork", "spawn":
    batches = list(DataLoader(train, batch_size=50, num_workers=2, multiprocessing_context=start))
    for got, expected in zip(zip(*batches), train.take(range(len(train)))):
        assert got[0].dtype == torch.int64 and torch.equal(torch.cat(got), torch.from_numpy(expected))
"""

KERAS = """
import math
from pathlib import Path

import tensorflow as tf

from bpe_nbdev import WikiDataset

Path("cats.txt").write_text("".join(f"Cat number {number} sat on the mat.\\n" for number in range(300)))
data = WikiDataset("cats.txt", 16, 32, validation_batches=2, vocab_size=280)
dataset = data.tokens_ds().to_tensorflow()
assert isinstance(dataset, tf.data.Dataset) and len(dataset) == len(data.tokens_ds())
for theirs, part in (dataset, None), (dataset.take(2), "validation"), (dataset.skip(2), "train"):
    both = theirs.as_numpy_iterator(), data.tokens_ds(part)
    got, expected = ([(x.tolist(), y.tolist()) for x, y in batches] for batches in both)
    assert got == expected and got

size = data.tokenizer_bundle().vocab_size
model = tf.keras.Sequential([tf.keras.layers.Embedding(size, size)])
model.compile(tf.keras.optimizers.Adam(0.3), tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
train, validation = (data.tokens_ds(part).to_tensorflow() for part in ("train", "validation"))
losses = model.fit(train, validation_data=validation, epochs=4, verbose=0).history["val_loss"]
assert losses[-1] < math.log(size) / 2, losses
"""


def run(script, folder):
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


def test_the_manual_s_pytorch_recipe_learns(tmp_path):
    run(code("recipes/pytorch") + LOADERS, tmp_path)


def test_keras_learns_from_a_wiki_dataset(tmp_path):
    run(KERAS, tmp_path)


def test_the_recipe_trains_on_a_mixture(tmp_path):
    run(code("recipes/mixture") + "\nassert losses[-1] < 0.7 * losses[0]", tmp_path)
