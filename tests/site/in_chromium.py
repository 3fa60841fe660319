"""The rendered site, in Chromium, served from a sub-path. `make site` runs this after `make docs`."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest
import tokenizers
from conftest import ROOT
from generators import later_models, valid_texts
from pages import fences, run_shell
from playwright.sync_api import expect, sync_playwright

from bpe_nbdev import Tokenizer

sys.path.insert(0, str(ROOT / "tools"))
import web  # noqa: E402

SITE = ROOT / "_docs"
TEXT = "".join(valid_texts(0, 20)).replace("\r", "").replace("\0", "")
PHONE, LAPTOP = 390, 1280
expect.set_options(timeout=30_000)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    (top := tmp_path_factory.mktemp("served")).joinpath("book").symlink_to(SITE)
    with served(top) as host:
        yield f"{host}book/"


def path_of(pattern):
    return next(SITE.glob(pattern)).relative_to(SITE).as_posix()


@pytest.fixture
def visit(browser, address):
    """Opens pages, which must raise no error, send nothing, and load nothing from outside the site."""
    pages, requests, errors = [], [], []

    def opened(pattern, width=LAPTOP, anchor="", **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, **options))
        page.on("request", lambda request: requests.append((request.method, request.url)))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address + path_of(pattern) + anchor)
        return page

    yield opened
    for page in pages:
        page.close()
    assert [url for method, url in requests if method != "GET" or not url.startswith((address, "blob:"))] == []
    assert errors == []


def panel(page, name="trained"):
    return page.locator(f".panel[data-name={name}]").first


def shown_ids(page, name="trained"):
    expect(panel(page, name).locator("[role=status]").first).to_contain_text(re.compile(r"\d tokens?$"))
    while (more := panel(page, name).get_by_text("Show more tokens")).is_visible():
        more.click()
    return list(map(int, panel(page, name).locator("data").all_text_contents()))


def page_width(page):
    return page.evaluate("document.documentElement.scrollWidth")


def test_training_the_slider_and_the_split_give_the_librarys_ids(visit):
    page = visit("index.html", PHONE)
    page.get_by_text("Train on your own text").click()
    page.fill("[name=training]", TEXT)
    page.click("[name=train]")
    page.fill("[name=text]", TEXT[:500])
    for split in "o200k", "none", "gpt2":
        page.select_option("[name=split]", split)
        page.fill("[name=merges]", "41")
        page.get_by_role("slider", name="Number of merges").press("ArrowLeft")
        assert shown_ids(page) == Tokenizer.train(TEXT, 296, split=split, max_token_bytes=256).encode(TEXT[:500])


def test_real_models_load_when_chosen_and_give_their_own_ids_side_by_side(visit):
    page = visit("index.html")
    page.fill("[name=text]", text := "Hello world, 12345 猫 😀<|endoftext|>\n\n  x")
    assert not page.locator("script[src*='models/']").count()
    page.check("[name=special]")
    for name, model in web.MODELS.items():
        page.check(f"[name={name}]")
        assert shown_ids(page, name) == tokenizers.Tokenizer.from_pretrained(model["repository"]).encode(text).ids
        expect(panel(page, name).locator(".credit")).to_contain_text(model["licence"])
    assert shown_ids(page, "gpt2")[:2] == [15496, 995]
    assert len({panel(page, name).bounding_box()["y"] for name in ["trained", *web.MODELS]}) == 1


def test_a_real_model_loads_from_disk_too(browser):
    (page := browser.new_page()).goto((SITE / "index.html").as_uri())
    page.fill("[name=text]", "Hello world")
    page.check("[name=gpt2]")
    assert shown_ids(page, "gpt2") == [15496, 995]
    page.close()


def test_a_site_built_without_the_models_says_so(visit, tmp_path, monkeypatch, capsys):
    def unreachable(repository):
        raise ValueError("no connection")

    monkeypatch.setattr(Tokenizer, "from_pretrained", unreachable)
    web.write_playground(tmp_path)
    assert "will lack GPT-2: no connection" in capsys.readouterr().err
    page = visit("index.html")
    page.route("**/engine.js", lambda route: route.fulfill(path=tmp_path / "engine.js"))
    page.reload()
    page.get_by_label("GPT-2 (missing)").check()
    page.fill("[name=text]", "!")
    expect(panel(page, "gpt2")).to_contain_text("could not be fetched when this site was built")
    assert shown_ids(page) == [ord("!")]


def test_ones_own_file_and_text_as_text(visit, tmp_path):
    page = visit("*core/training.html")
    expect(page.locator("[name=split]")).to_have_value("none")
    page.get_by_text("Open a tokenizer of your own").click()
    page.fill("[name=text]", text := "<img src=x onerror=alert(1)> e\u0301<end>" + TEXT[:300])
    for name in "deepseek", "nfc", "sentencepiece":
        (tok := Tokenizer(later_models(0)[name]).with_special_tokens(["<end>"])).save(tmp_path / f"{name}.bpe")
        page.set_input_files("[name=file]", tmp_path / f"{name}.bpe")
        expect(panel(page, "own").locator("strong")).to_have_text(f"{name}.bpe")
        assert shown_ids(page, "own") == tok.encode(text) and not page.locator(".tokens img").count()


def test_a_refused_files_error_stays_and_its_command_converts_the_file(visit, tmp_path):
    (tok := Tokenizer.train(TEXT, 300)).export(tmp_path, "hf")
    file = (tmp_path / "tokenizer.json").rename(tmp_path / "Ann's $tokenizer.json")
    page = visit("index.html", PHONE)
    page.get_by_text("Open a tokenizer of your own").click()
    page.set_input_files("[name=file]", file)
    alert = page.locator(".opening [role=alert]")
    expect(alert).to_contain_text(f"{file.name} was not opened")
    page.fill("[name=text]", TEXT[:100])
    page.select_option("[name=split]", "none")
    expect(page.locator("[name=file]")).to_have_value("")
    expect(panel(page, "own")).to_be_hidden()
    assert page_width(page) <= PHONE

    run_shell(alert.locator("code").text_content(), tmp_path)
    page.set_input_files("[name=file]", tmp_path / "web/tokenizer.bpe")
    assert shown_ids(page, "own") == tok.encode(TEXT[:100])
    expect(alert).to_be_empty()
    (tmp_path / "cut.bpe").write_bytes((tmp_path / "web/tokenizer.bpe").read_bytes()[:99])
    page.set_input_files("[name=file]", tmp_path / "cut.bpe")
    expect(alert).to_contain_text("truncated")
    expect(panel(page, "own").locator("strong")).to_have_text("tokenizer.bpe")


def test_after_back_the_controls_and_the_tokens_are_as_they_were(visit, address):
    page = visit("index.html")
    page.fill("[name=text]", "the other tokenizer")
    page.select_option("[name=split]", "none")
    page.fill("[name=merges]", "17")
    page.check("[name=gpt2]")
    before = shown_ids(page), shown_ids(page, "gpt2")
    page.goto(address + path_of("*manual/glossary.html"))
    page.go_back()
    assert (shown_ids(page), shown_ids(page, "gpt2")) == before
    for name, value in {"text": "the other tokenizer", "split": "none", "merges": "17"}.items():
        expect(page.locator(f"[name={name}]")).to_have_value(value)


def test_a_tokens_label_spells_its_bytes(visit):
    page = visit("index.html")
    page.fill("[name=text]", text := "猫が好き 👩\u200d👧 \u202eé\u00a0\u3000\ufeff\n")
    page.check("[name=gpt2]")
    for name in "trained", "gpt2":
        shown_ids(page, name)
        shown = "".join(panel(page, name).locator(".tokens b").all_text_contents())
        assert not re.search("[\ufffd\u202e\\s]", shown)
        spelt = shown.replace("·", " ").replace("↵", "\n").encode()
        assert re.sub(rb"\\x(..)", lambda byte: bytes([int(byte[1], 16)]), spelt) == text.encode()


def test_on_a_phone_the_slider_stays_put_and_a_chosen_model_comes_first(visit):
    page = visit("*core/training.html", PHONE)
    expect(page.locator("[name=merges]")).to_have_value("100")
    assert "greedy choice does not depend" not in page.input_value("[name=training]")  # a folded answer
    page.fill("[name=text]", "x")
    slider, places = page.locator("[name=merges]"), set()
    for key in "End", "Home":
        slider.press(key)
        places.add(slider.evaluate("slider => slider.getBoundingClientRect().top + scrollY"))
        assert len(page.locator("[name=count]").text_content()) < 80
    assert len(places) == 1
    page.check("[name=gpt2]")
    assert panel(page, "gpt2").bounding_box()["y"] < panel(page).bounding_box()["y"]


def test_a_long_text_is_counted_whole_and_drawn_in_parts(visit):
    page = visit("*core/training.html", PHONE)
    page.fill("[name=text]", "ab " * 30_000)
    expect(panel(page)).to_contain_text("90,000 bytes")
    assert page.locator(".tokens data").count() == 200
    page.fill("[name=text]", "a" * 100_001)
    expect(panel(page)).to_contain_text("may have 100,000 bytes")

    page.get_by_text("Train on your own text").click()
    for name in "training", "text":  # one token of 256 bytes
        page.fill(f"[name={name}]", "W" * 256)
    page.click("[name=train]")
    assert len(shown_ids(page)) == 1 and page_width(page) <= PHONE


# Loading each page would take minutes, so each one's text is laid out in turn, unfolded, in the frame of one.
TOO_WIDE = """async ([addresses, selector]) => {
    const texts = await Promise.all(addresses.map(async address => (await fetch(address)).text())), found = [];
    for (const [place, address] of addresses.entries()) {
        const other = new DOMParser().parseFromString(texts[place], "text/html");
        other.querySelectorAll("main img").forEach(image => (image.src = new URL(image.getAttribute("src"), address)));
        other.querySelectorAll(".callout-collapse").forEach(fold => fold.classList.add("show"));
        for (const part of ["main", ".page-navigation", ".quarto-secondary-nav"]) {
            document.querySelector(part).innerHTML = other.querySelector(part).innerHTML;
        }
        if ([...document.querySelectorAll(selector)].some(box => box.scrollWidth > box.clientWidth + 1)) {
            found.push(address);
        }
    }
    return found;
}"""


@pytest.mark.parametrize("width, fitting", [(PHONE, "html"), (LAPTOP, "html, div.sourceCode, pre.sourceCode")])
def test_every_page_fits_a_phone_and_its_code_a_laptop(visit, address, width, fitting):
    addresses = [address + path.relative_to(SITE).as_posix() for path in SITE.rglob("*.html")]
    page = visit("*core/pairs.html", width)
    assert page.evaluate(TOO_WIDE, [addresses, fitting]) == []
    page.add_style_tag(content="main h1 { width: 2000px }")  # the check can fail
    assert page.evaluate(TOO_WIDE, [addresses[:1], fitting]) == addresses[:1]


def test_no_name_in_the_lists_at_the_sides_is_cut_off(visit):
    cut_off = "links => links.filter(link => link.scrollWidth > link.clientWidth + 1).map(link => link.textContent)"
    page = visit("*manual/api.html")
    page.add_style_tag(content="#quarto-sidebar .collapse { display: block !important }")
    assert page.locator("#TOC a, #quarto-sidebar a").evaluate_all(cut_off) == []
    page.add_style_tag(content="#TOC a, #quarto-sidebar a { white-space: nowrap }")  # the check can fail
    assert page.locator("#TOC a, #quarto-sidebar a").evaluate_all(cut_off) != []


def test_the_keyboard_reaches_and_opens_every_fold(visit):
    page = visit("*core/pairs.html")
    folds = page.locator(".callout-header[data-bs-toggle], .sidebar-item-text[data-bs-toggle]:visible")
    folds.evaluate_all("folds => folds.forEach(fold => fold.onfocus = () => fold.classList.add('reached'))")
    for _ in range(page.locator("a:visible, button:visible, pre:visible, [tabindex]:visible").count()):
        page.keyboard.press("Tab")
        if page.locator(".reached").count() == folds.count():
            break
    assert page.locator(".reached").count() == folds.count() > 6
    for name, key in ("Answer", "Enter"), ("Imports", " "), ("Reference", "Enter"):
        (fold := page.get_by_role("button", name=name).first).press(key)
        expect(page.locator(fold.get_attribute("data-bs-target"))).to_be_visible()


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_a_link_to_a_heading_lands_below_the_top_bar(visit, width):
    is_in_view = """anchor => {
        const top = document.querySelector(`${anchor} > :is(h2, h3)`).getBoundingClientRect().top;
        return top >= document.querySelector("#quarto-header").offsetHeight && top < innerHeight / 2;
    }"""
    for pattern, anchor in ("index.html", "#install-and-run-it"), ("*manual/glossary.html", "#trie"):
        page = visit(pattern, width, anchor)
        expect(page.locator(".playground:not(:has(data))")).to_have_count(0)  # which moves what is below it
        assert page.evaluate(is_in_view, anchor)
    page.evaluate("location.hash = '#split'")
    page.wait_for_function(is_in_view, arg="#split")


# For each page, searches that should have it among the first three results.
SEARCHES = json.loads((ROOT / "tests/site/searches.json").read_bytes())


def test_search_in_a_readers_own_words_fetches_the_index_once(visit):
    page, fetched, missed = visit("*core/pairs.html"), [], {}
    page.on("request", lambda request: fetched.append(request.url.rpartition("/")[2]))
    page.locator("#quarto-search button").first.click()
    page.locator(".aa-Input").press_sequentially("changelog")
    expect(page.locator("a.search-result-link").first).to_have_attribute("href", re.compile("changelog.html"))
    found_pages = """async query => {
        const results = await fuseSearch(query, await readSearchData(), { limit: 50 });
        return [...new Set(results.map(result => result.href.match(/(\\w+)\\.html/)[1]))].slice(0, 3);
    }"""
    for wanted, queries in SEARCHES.items():
        for query in queries:
            found = page.evaluate(found_pages, query)
            if not set(wanted.split(" or ")) & set(found):
                missed[query] = found
    assert missed == {}
    assert fetched.count("search.json") == 1
    page.locator(".aa-Input").press("Enter")
    expect(page.locator("h1.title")).to_have_text("Changelog")


@pytest.mark.parametrize("query", ["zzqx", "tokens"])
def test_every_search_offers_the_table_of_tasks(visit, query):
    page = visit("*core/pairs.html", PHONE)
    page.locator("#quarto-search button").first.click()
    page.locator(".aa-Input").press_sequentially(query)
    expect(page.locator("a.search-result-link", has_text="Not what you wanted?")).to_be_in_viewport()
    page.locator("a.search-result-link", has_text="Not what you wanted?").click()
    expect(page.locator("#where-to-go > h2")).to_be_in_viewport()


def test_the_sidebar_has_the_readers_order_and_each_page_once(visit):
    sidebar = visit("index.html").locator("#quarto-sidebar")
    parts = [text.strip() for text in sidebar.get_by_role("button").filter(visible=True).all_text_contents()]
    assert parts == ["Recipes", "Learn BPE", "Make it fast", "Ideas around it", "Reference", "Source"]
    links = sidebar.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
    assert len(links) == len(set(links)) == len(list(SITE.rglob("*.html")))


def test_tables_keep_their_row_names_and_the_theme_follows(visit):
    table = visit("*manual/models.html", PHONE).locator("main table").first
    before = table.locator("td").first.bounding_box()["x"]
    assert table.evaluate("table => (table.scrollLeft = 20, table.scrollLeft)") == 20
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


def test_a_downloaded_notebook_has_its_pictures_and_links_and_runs(visit, address, tmp_path):
    page = visit("*core/training.html")
    with page.expect_download() as download:
        page.get_by_text("this page as a notebook").click()
    download.value.save_as(notebook := tmp_path / download.value.suggested_filename)
    cells = json.loads(notebook.read_bytes())["cells"]
    text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    links = re.findall(r"\]\(([^)]*\.(?:html|ipynb)[^)]*)\)", text)
    assert links and all(link.startswith(address) and urlopen(link).read() for link in links)

    drawings = page.locator("main .cell:not(:has(.cell-code)) svg").count()
    page.set_content("".join(re.findall("<img[^>]*>", text)))
    assert (
        page.locator("img").evaluate_all("images => images.filter(image => image.naturalWidth).length") == drawings > 0
    )

    subprocess.run([sys.executable, "-m", "jupytext", "--to", "py", "-o", tmp_path / "page.py", notebook], check=True)
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


def test_no_notebook_to_download_has_quartos_marks():
    marks = re.compile(r"(?m)^(:::|#\||```\{)|\.ipynb[#)]")
    for path in SITE.rglob("*.ipynb"):
        for cell in json.loads(path.read_bytes())["cells"]:
            assert not marks.search("".join(cell["source"])), path


def test_the_library_to_download_has_all_of_the_source(visit, tmp_path):
    page = visit("index.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the library").click()
    assert f"pip install {download.value.suggested_filename}" in page.inner_text("main")
    with tarfile.open(download.value.path()) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    sources = [path for path in (ROOT / "bpe_nbdev").rglob("*") if path.suffix in (".py", ".c", ".h")]
    assert {"setup.py", "settings.ini", *(path.relative_to(ROOT).as_posix() for path in sources)} <= held
