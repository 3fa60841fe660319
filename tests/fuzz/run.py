"""Run the fuzz targets, each for so many seconds: `python tests/fuzz/run.py SECONDS [TARGET...]`.

With 0 seconds each makes a short pass from a fixed seed. Corpora and findings are kept in build/fuzz.
"""

import random
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
sys.path.insert(0, str(HERE.parent))

from generators import NAMED_SPLITS, later_models, odd_model, random_text, trained_model  # noqa: E402

from bpe_nbdev.core.native_file import pack  # noqa: E402

SHORT_PASS = 1500  # runs


def load_seeds():
    for seed, split in enumerate(NAMED_SPLITS):
        yield from map(pack, [trained_model(seed, split), odd_model(seed, split), odd_model(seed + 100, split)])
    yield from (pack(model, for_c=True) for model in later_models(0).values())


def text_seeds():
    rng = random.Random(0)
    for split in list(range(len(NAMED_SPLITS))) * 8:
        text = random_text(rng, 80, ["<s>", "<s> a", "a<"]) + b"ab"
        merges = bytes(rng.choice([rng.choice(text), rng.randrange(208, 224)]) for _ in range(60))
        yield bytes([rng.randrange(rng.choice([8, 256])), split, 0, 30]) + merges + rng.randbytes(8) + text


def fuzz_c(target, seeds, seconds):
    folder = ROOT / "build" / "fuzz" / target
    corpus, program = folder / ("corpus" if seconds else "seeds"), folder / "fuzzer"
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed{number}").write_bytes(seed)
    flags = ["-std=c11", "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["clang", *flags, "-I", ROOT / "bpe_nbdev/csrc", HERE / f"{target}.c", "-o", program], check=True)
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={SHORT_PASS}", "-verbosity=0"]
    options = ["-timeout=20", "-print_final_stats=1", f"-artifact_prefix={folder}/"]
    subprocess.run([program, *length, *options, corpus], check=True)


def fuzz_readers(seconds):
    subprocess.run([sys.executable, HERE / "readers.py", str(seconds)], check=True)


TARGETS = {
    "load": lambda seconds: fuzz_c("load", load_seeds(), seconds),
    "text": lambda seconds: fuzz_c("text", text_seeds(), seconds),
    "readers": fuzz_readers,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or TARGETS:
        print(f"fuzzing {name}", flush=True)
        TARGETS[name](int(sys.argv[1]))
