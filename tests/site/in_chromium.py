"""The rendered site, in Chromium. `make site` runs this after `make docs`."""

import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ROOT
from generators import later_models, valid_texts
from pages import fences, run_shell
from playwright.sync_api import expect, sync_playwright

from bpe_nbdev import Tokenizer

TEXT = "".join(valid_texts(0, 20)).replace("\r", "").replace("\0", "")
expect.set_options(timeout=30_000)


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    requests = []
    with served(ROOT / "_docs") as address:

        def opened(name, width=1440, **options):
            page = browser.new_page(viewport={"width": width, "height": 900}, **options)
            page.on("request", lambda request: requests.append(request))
            page.goto(address + next((ROOT / "_docs").glob(name)).relative_to(ROOT / "_docs").as_posix())
            return page

        yield opened
    assert all(request.url.startswith(address) and request.method == "GET" for request in requests)


def shown_ids(page):
    return list(map(int, page.locator(".tokens data").all_text_contents()))


def test_training_the_slider_and_the_split_give_the_librarys_ids(visit):
    page = visit("index.html", width=375)
    page.get_by_text("Train on your own text").click()
    page.fill("[name=training]", TEXT)
    page.fill("[name=text]", TEXT[:500])
    for split in "o200k", "none", "gpt2":
        page.select_option("[name=split]", split)
        page.fill("[name=merges]", "41")
        page.press("[name=merges]", "ArrowLeft")
        assert shown_ids(page) == Tokenizer.train(TEXT, 296, split=split, max_token_bytes=256).encode(TEXT[:500])
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_ones_own_file_bad_files_and_text_as_text(visit, tmp_path):
    page = visit("*core/training.html")
    expect(page.locator("[name=split]")).to_have_value("none")
    expect(page.locator("[name=count]")).to_contain_text(" + ")
    page.get_by_text("Train on your own text").click()
    page.fill("[name=text]", text := "<img src=x onerror=alert(1)> e\u0301<end>" + TEXT[:300])
    for name in "deepseek", "nfc", "sentencepiece":
        (tok := Tokenizer(later_models(0)[name]).with_special_tokens(["<end>"])).save(tmp_path / f"{name}.bpe")
        page.set_input_files("[name=file]", tmp_path / f"{name}.bpe")
        expect(page.locator("[name=count]")).to_contain_text(name)
        assert shown_ids(page) == tok.encode(text) and not page.locator(".tokens img").count()
    (tmp_path / "cut.bpe").write_bytes((tmp_path / "nfc.bpe").read_bytes()[:99])
    page.set_input_files("[name=file]", tmp_path / "cut.bpe")
    expect(page.locator(".playground [role=status]")).to_contain_text("truncated")
    page.fill("[name=text]", "a" * 20_001)
    expect(page.locator(".playground [role=status]")).to_contain_text("may have 20,000 bytes")


@pytest.mark.parametrize(
    "query, place",
    [
        ("encode_batch", "api.html"),
        ("write_shards", "api.html"),
        ("shard command", "command_line.html"),
        ("train on a folder", "folder.html"),
        ("compile C", "c_program.html"),
        ("export to C and compile it", "c_program.html"),
        ("JSON Lines into shards", "pytorch.html"),
        ("chunks of N tokens", "chunking.html"),
        ("how fast", "benchmarks.html"),
        ("train on my own text files", "folder.html"),
        ("split document into chunks", "chunking.html"),
        ("export to C", "c_program.html"),
        ("what is a merge", "pairs.html"),
        ("install", "index.html"),
    ],
)
def test_search(visit, query, place):
    page = visit("index.html")
    page.locator("#quarto-search button").first.click()
    page.locator(".aa-Input").fill(query)
    expect(page.locator("a.search-result-link").first).to_be_visible()
    assert any(place in link.get_attribute("href") for link in page.locator("a.search-result-link").all()[:3])


def test_code_fits_tables_keep_their_row_names_and_the_theme_follows(visit):
    too_wide = "blocks => blocks.filter(block => block.scrollWidth > block.clientWidth + 1).length"
    for name in "*tokenizer/tokenizer.html", "*csrc/train.html", "*data/shards.html":
        assert visit(name).locator("div.sourceCode, pre.sourceCode").evaluate_all(too_wide) == 0
    table = visit("*manual/benchmarks.html", width=375).locator("main table").first
    before = table.locator("td").first.bounding_box()["x"]
    assert table.evaluate("table => (table.scrollLeft = 150, table.scrollLeft)") == 150
    assert table.locator("td").first.bounding_box()["x"] == pytest.approx(before, abs=2)
    for scheme in "light", "dark":
        assert f"quarto-{scheme}" in (page := visit("index.html", color_scheme=scheme)).get_attribute("body", "class")
        colour = "element => getComputedStyle(element).color"
        assert page.locator("[name=text]").evaluate(colour) == page.locator("body").evaluate(colour)


def test_the_recipe_for_a_web_page(browser, tmp_path):
    (tok := Tokenizer.train(TEXT, 400)).save(tmp_path / "tok.bpe")
    (shell,), (html,) = fences("recipes/web_page", "sh"), fences("recipes/web_page", "html")
    run_shell(shell.replace("pip install ziglang", ""), tmp_path)
    (tmp_path / "web/index.html").write_text(html, "utf-8")
    with served(tmp_path / "web") as address:
        (page := browser.new_page()).goto(address)
        page.fill("textarea", "héllo there")
        expect(page.locator("output")).to_have_text(" ".join(map(str, tok.encode("héllo there"))))


def test_a_downloaded_notebook_runs(tmp_path):
    (notebook,) = (ROOT / "_docs").glob("*core/training.ipynb")
    subprocess.run([sys.executable, "-m", "jupytext", "--to", "py", "-o", tmp_path / "page.py", notebook], check=True)
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)
