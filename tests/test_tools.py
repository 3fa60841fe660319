"""The project's own checks can fail."""

import shutil
import sys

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
    (package / "model.py").unlink()
    (package / "orphan.py").touch()
    assert drift.drifted(tmp_path) == ["bpe_nbdev/csrc/heap.c", "bpe_nbdev/model.py", "bpe_nbdev/orphan.py"]


def test_an_edit_in_a_c_file_goes_back_to_its_notebook(tmp_path):
    copy_of_the_project(tmp_path)
    path = tmp_path / "bpe_nbdev" / "csrc" / "heap.c"
    path.write_text(path.read_text("utf-8").replace("heap_push", "push_on_heap"), "utf-8")
    tangle.write_back(tmp_path)
    assert tangle.tangled(tmp_path) == tangle.tangled() | {"heap.c": path.read_text("utf-8")}


def test_broken_links_are_found(tmp_path):
    (tmp_path / "b.html").write_text('<h2 id="here"></h2>')
    (tmp_path / "a.html").write_text('<a href="b.html#here"></a><a href="/b.html#gone"></a><img src="c.png">')
    assert docs.broken_links(tmp_path) == [f"a.html: the link {to} leads nowhere" for to in ("/b.html#gone", "c.png")]
