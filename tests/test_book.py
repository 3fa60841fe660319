"""The book's structure, read from the notebooks. tests/site has what needs the rendered site."""

import ast
import json
import re

import pytest
from conftest import ROOT

import bpe_nbdev
from bpe_nbdev.core.steps import ALL_SPLIT_NAMES

NBS = ROOT / "nbs"
CELLS = {
    path.relative_to(NBS).as_posix(): [
        (cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]
    ]
    for path in [NBS / "index.ipynb", *sorted(NBS.glob("[0-9]*/*.ipynb"))]
}
LISTED = re.findall(r"(?m)^ *- (\w+/\w+\.ipynb)$", (ROOT / "_quarto.yml").read_text("utf-8"))
FOR_USERS = [page for page in CELLS if page.startswith(("index", "06_recipes", "07_manual"))]
SOURCE = [page for page in CELLS if page not in LISTED and page not in FOR_USERS]


def text_of(page, kind):
    return "\n".join(source for cell_kind, source in CELLS[page] if cell_kind == kind)


def names_defined_by(page):
    """Its module, and its C files."""
    modules = re.findall(r"#\| default_exp (\S+)", text_of(page, "code"))
    packages = [module.removesuffix(".__init__").replace("__init__", "bpe_nbdev") for module in modules]
    return packages + re.findall(r'filename="(.*?)"', text_of(page, "markdown"))


def test_source_pages_are_titled_by_their_module_or_c_file():
    titles = {page: re.match(r"# `?([^`:\n]*)", CELLS[page][0][1])[1] for page in SOURCE}
    assert len(titles) > 50
    assert {page: title for page, title in titles.items() if title not in names_defined_by(page)} == {}


def opens_with_a_question(page):
    return bool(re.search(r"\?\*?$", CELLS[page][0][1]) or re.match(r"\*[^*]+\?\*", CELLS[page][1][1]))


def test_only_chapters_open_with_a_question():
    assert opens_with_a_question("01_core/01_pairs.ipynb")
    assert [page for page in SOURCE + FOR_USERS if opens_with_a_question(page)] == []


def test_the_sidebar_lists_every_page_of_the_reference_and_none_that_is_gone():
    assert [page for page in LISTED if page not in CELLS] == []
    assert [page for page in CELLS if page.startswith("07_manual") and page not in LISTED] == []


def test_links_between_pages_lead_to_a_page():
    links = [(page, link) for page in CELLS for link in re.findall(r"\]\(([\w./]+\.ipynb)", text_of(page, "markdown"))]
    assert len(links) > 100
    assert [(page, link) for page, link in links if not (NBS / page).parent.joinpath(link).exists()] == []


def test_search_hints_name_pages_that_exist():
    hinted = re.findall(r'(?m)^    "([\w/]+)": "', (NBS / "search.js").read_text("utf-8"))
    pages = {re.sub(r"\b\d+_|\.ipynb", "", page) for page in CELLS} | {"manual/changelog"}
    assert set(hinted) - pages == set()
    assert {page for page in pages if page.startswith("recipes/")} <= set(hinted)


def test_the_table_of_tasks_has_every_recipe():
    table = text_of("index.ipynb", "markdown").partition("## Where to go")[2]
    assert [page for page in CELLS if page.startswith("06_recipes") and f"({page})" not in table] == []


@pytest.mark.parametrize("page", FOR_USERS)
def test_users_are_shown_short_cells_and_public_names(page):
    assert max(len(source.splitlines()) for _, source in CELLS[page]) <= 100
    shown = [source for kind, source in CELLS[page] if kind == "code" and not re.match(r"#\| (hide|echo)", source)]
    imports = [node for source in shown for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    names = {f"{node.module}.{name.name}" for node in imports for name in node.names}
    public = {f"bpe_nbdev.{name}" for name in bpe_nbdev.__all__} | {"bpe_nbdev.formats.tiktoken.pattern_of"}
    assert {name for name in names if name.startswith("bpe_nbdev.")} <= public


def test_the_reference_lists_every_split_and_every_extra():
    splits = re.findall(r'(?m)^\| `"(\w+)"`', text_of("07_manual/17_splits.ipynb", "markdown").split("## Digits")[0])
    assert sorted(splits) == sorted(ALL_SPLIT_NAMES)
    extras = re.findall(r"(?m)^extra_(\w+)", (ROOT / "settings.ini").read_text("utf-8"))
    table = text_of("index.ipynb", "markdown").partition("## Extras")[2]
    assert [extra for extra in extras if f"`{extra}`" not in table] == ["dev"]
