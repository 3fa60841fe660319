"""What seeding the hash tables costs: the exported C on GPT-2, with a constant 0 and with a variable.

A difference of 3% is less than one run's noise, so it takes the median ratio of 200 pairs of runs on 10 MB.
"""

import struct
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from contestants import documents
from inputs import MB, ROOT, Task, prepare_text, prepare_tokenizer


def main(folder: Path) -> None:
    prepare_text(task := Task("encode-documents", size=10 * MB))
    prepare_tokenizer(task)
    (folder / "seed.h").write_text("extern unsigned long long hash_seed;\n#define BPE_HASH_SEED hash_seed\n")
    (folder / "seed.c").write_text("unsigned long long hash_seed = 0x243F6A8885A308D3;\n")
    builds = {"plain": [], "seeded": ["-include", folder / "seed.h", folder / "seed.c"]}
    for name, extra in builds.items():
        sources = [ROOT / "benchmarks" / "exported.c", "bpe.c", *extra]
        subprocess.run(["gcc", "-std=c11", "-O2", "-I.", *sources, "-o", folder / name], cwd=task.folder, check=True)
    frames = b"".join(struct.pack("N", len(text)) + text for text in documents(task))
    seconds, ids = {name: [] for name in builds}, set()
    for name in ["plain", "seeded", "seeded", "plain"] * 100:
        output = subprocess.check_output([folder / name, task.folder / "tokenizer.bpe"], input=frames)
        seconds[name].append(struct.unpack_from("d", output)[0])
        ids.add(output[8:])
    assert len(ids) == 1, "the seed changed the ids"
    cost = median(seeded / plain for plain, seeded in zip(*seconds.values(), strict=True)) - 1
    verdict = "under 3%" + ", MISSED" * (cost >= 0.03)
    print(f"Seeding changes the time by {cost:+.1%}; required {verdict}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
