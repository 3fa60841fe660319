"""Render the site into _docs/, and fail on a missing page, a broken link, or anything loaded from another host."""

import base64
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import web
from tangle import ROOT, notebooks

SITE = ROOT / "_docs"


class Page(HTMLParser):
    """The anchors that a page has, and the addresses that it refers to."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = {""}
        self.links: set[str] = set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors.update(value for name, value in attrs if name == "id" and value)
        self.links.update(value for name, value in attrs if name in ("href", "src") and value)


def broken_links(site: Path) -> list[str]:
    pages = {path.resolve(): Page(path) for path in site.rglob("*.html")}
    broken = []
    for path, page in pages.items():
        for link in sorted(page.links):
            address = urlsplit(link)
            if address.scheme or address.netloc:
                continue
            folder = site if address.path.startswith("/") else path.parent
            target = (folder / unquote(address.path).lstrip("/")).resolve() if address.path else path
            if not target.exists() or (target in pages and unquote(address.fragment) not in pages[target].anchors):
                broken.append(f"{path.relative_to(site.resolve())}: the link {link} leads nowhere")
    return broken


def page_of(notebook: Path) -> Path:
    return notebook.with_name(re.sub(r"^\d+_", "", notebook.stem) + ".html")


def missing_pages(site: Path) -> list[str]:
    sidebar = (ROOT / "_quarto.yml").read_text("utf-8")
    names = [path.relative_to(ROOT / "nbs") for path in notebooks(ROOT)]
    return [f"{name} is not in the sidebar, in _quarto.yml" for name in names if name.as_posix() not in sidebar] + [
        f"{name} has no page" for name in names if not (site / page_of(name)).exists()
    ]


def as_shown(path: Path) -> nbformat.NotebookNode:
    """A notebook with only the cells whose source its page shows."""
    notebook = nbformat.read(path, 4)
    notebook.cells = [
        cell for cell in notebook.cells if not re.search(r"(?m)^#\| (hide|echo: false|default_exp)", cell.source)
    ]
    return notebook


def finish(site: Path) -> None:
    """Give each page its notebook and any playground, and take out the scripts that Quarto adds for widgets."""
    engine = (
        f'const ENGINE = "{base64.b64encode(web.engine()).decode()}";\n'  # not a file to fetch: that needs a server
    )
    (site / "engine.js").write_text(engine)
    shutil.copy(ROOT / "nbs" / "playground.js", site)
    for path in notebooks(ROOT):
        page = site / page_of(path.relative_to(ROOT / "nbs"))
        nbformat.write(as_shown(path), page.with_suffix(".ipynb"))
        html = re.sub(
            r"<script[^>]*(src=\"https://[^>]*>|>define\('jquery'[^<]*)</script>", "", page.read_text("utf-8")
        )
        link = f'<p class="download"><a href="{page.stem}.ipynb" download>Download this page as a notebook</a></p>'
        html = html.replace("</main>", f"{link}</main>")
        if 'class="playground"' in html:
            up = Path(os.path.relpath(site, page.parent)).as_posix()
            html = html.replace(
                "</body>", f'<script src="{up}/engine.js"></script><script src="{up}/playground.js"></script></body>'
            )
        page.write_text(html, "utf-8")


def other_hosts(site: Path) -> list[str]:
    loads = re.compile(
        r"""(?:<(?:script|img|link|iframe)[^>]*(?:src|href)=|@import ?(?:url\()?|url\()["']?(https?://[^"')]+)"""
    )
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    return [f"{path.relative_to(site)} loads {url}" for path in files for url in loads.findall(path.read_text("utf-8"))]


def main() -> None:
    if not shutil.which("quarto"):  # nbdev would try to install it with sudo
        sys.exit("The site needs Quarto on the PATH: install it from https://quarto.org or from conda-forge.")
    for folder in ROOT / "_proc", SITE:
        shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([Path(sys.executable).with_name("nbdev_docs"), "--n_workers", "2"], cwd=ROOT, check=True)
    if not (faults := missing_pages(SITE)):
        finish(SITE)
    if faults := faults or broken_links(SITE) + other_hosts(SITE):
        sys.exit("\n".join(faults))
    print(f"{len(notebooks(ROOT))} pages, and no broken link: open _docs/index.html")


if __name__ == "__main__":
    main()
