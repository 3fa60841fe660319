"""The project's own checks can fail."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "tools"))
import docs  # noqa: E402
import drift  # noqa: E402
import tangle  # noqa: E402


def copy_of_the_project(folder):
    for name in "nbs", "bpe_nbdev":
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "settings.ini", folder)


def test_drift_finds_edited_missing_and_orphaned_files(tmp_path):
    copy_of_the_project(tmp_path)
    package = tmp_path / "bpe_nbdev"
    (package / "csrc" / "heap.c").write_text("edited")
    (package / "classic.py").unlink()
    (package / "orphan.py").touch()
    assert drift.drifted(tmp_path) == ["bpe_nbdev/classic.py", "bpe_nbdev/csrc/heap.c", "bpe_nbdev/orphan.py"]


def test_an_edit_in_a_c_file_goes_back_to_its_notebook(tmp_path):
    copy_of_the_project(tmp_path)
    path = tmp_path / "bpe_nbdev" / "csrc" / "heap.c"
    path.write_text(path.read_text("utf-8").replace("heap_push", "push_on_heap"), "utf-8")
    tangle.write_back(tmp_path)
    assert tangle.tangled(tmp_path) == tangle.tangled() | {"heap.c": path.read_text("utf-8")}


def test_an_edit_to_a_c_fence_fails_the_chapters_until_the_engine_is_rebuilt(tmp_path):
    copy_of_the_project(tmp_path)
    tangle.check_engine(tmp_path)
    chapters = [path for path in tangle.notebooks(tmp_path) if "{.c filename" in path.read_text("utf-8")]
    assert [path.name for path in chapters if "check_engine()" not in path.read_text("utf-8")] == []
    chapters[0].write_text(chapters[0].read_text("utf-8").replace("static ", "static  "), "utf-8")
    with pytest.raises(AssertionError, match="make export engine"):
        tangle.check_engine(tmp_path)


def test_nbdevs_own_commands_change_nothing(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".py", ".ipynb")}

    copy_of_the_project(tmp_path)
    before = contents()
    for command in "nbdev_update", "nbdev_export", "nbdev_clean":
        subprocess.run([Path(sys.executable).with_name(command)], cwd=tmp_path, check=True)
        assert [path for path, data in contents().items() if data != before.get(path)] == [], command


def test_broken_links_are_found(tmp_path):
    (tmp_path / "b.html").write_text('<h2 id="here"></h2>')
    (tmp_path / "a.html").write_text('<a href="b.html#here"></a><a href="/b.html#gone"></a><img src="c.png">')
    assert docs.broken_links(tmp_path) == [f"a.html: the link {to} leads nowhere" for to in ("/b.html#gone", "c.png")]
