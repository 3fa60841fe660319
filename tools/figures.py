"""The book's drawings. They are no part of the package.

Text takes the page's colour and boxes are see-through, so that one drawing serves both themes. None is over `WIDTH`
pixels wide, so that it can still be read when a phone shrinks it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from IPython.display import HTML

from bpe_nbdev.research.showing import MONOSPACE, labels

WIDTH = 460
GREY, BLUE, ORANGE, GREEN, RED = "#8a8a8a", "#3b8bd4", "#e8912d", "#4caf50", "#d9534f"


class Box(NamedTuple):
    label: str
    columns: int = 1
    colour: str = GREY


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def caption(x: float, y: float, words: str) -> str:
    return f'<g font-size="13" opacity=".8">{text(x, y, words, "start")}</g>'


def box(x: float, y: float, width: float, label: str, colour: str) -> str:
    outline = f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="26" rx="4" fill="{colour}" fill-opacity=".25"'
    return f'{outline} stroke="{colour}"/>{text(x + width / 2, y + 18, label)}'


def drawing(shapes: Iterable[str], height: int, description: str) -> HTML:
    return HTML(
        f'<svg viewBox="-1 0 {WIDTH + 2} {height}" width="{WIDTH * 1.2:g}" font-size="15" fill="currentColor" '
        f'style="{MONOSPACE}" role="img" aria-label="{escape(description)}">{"".join(shapes)}</svg>'
    )


def boxes(tokens: Sequence[bytes], marked: Collection[bytes] = (), colour: str | None = None) -> list[Box]:
    """A box for each token, a column for each byte. Single bytes are grey, longer tokens blue, marked ones orange."""
    return [
        Box(label, len(token), ORANGE if token in marked else colour or (BLUE if len(token) > 1 else GREY))
        for token, label in zip(tokens, labels(tokens), strict=True)
    ]


def strips(rows: Mapping[str, Sequence[Box]], description: str) -> HTML:
    """Rows of boxes on one grid, each under its caption."""
    column = min(56, WIDTH // max(sum(cell.columns for cell in row) for row in rows.values()))
    shapes = []
    for number, (title, row) in enumerate(rows.items()):
        x, y = 0, 54 * number
        shapes.append(caption(x, y + 14, title))
        for cell in row:
            shapes.append(box(x, y + 21, cell.columns * column - 3, cell.label, cell.colour))
            x += cell.columns * column
    return drawing(shapes, 54 * len(rows), description)


def bars(values: Mapping[str, int], description: str) -> HTML:
    """A bar for each value, to one scale."""
    shapes = []
    for number, (title, value) in enumerate(values.items()):
        y, length = 42 * number, max(1.0, round((WIDTH - 100) * value / max(values.values()), 1))
        shapes.append(caption(0, y + 14, title))
        shapes.append(f'<rect y="{y + 20}" width="{length:g}" height="14" fill="{BLUE}"/>')
        shapes.append(text(length + 8, y + 32, f"{value:,}", "start"))
    return drawing(shapes, 42 * len(values), description)
