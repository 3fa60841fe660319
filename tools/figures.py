"""The book's drawings. They are no part of the package.

Text takes the page's colour and boxes are see-through, so that one drawing serves both themes. None is over `WIDTH`
pixels wide, so that it can still be read when a phone shrinks it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from html import escape
from math import atan2, degrees
from typing import NamedTuple

from IPython.display import HTML

from bpe_nbdev.analysis.showing import MONOSPACE, labels

WIDTH = 460
GREY, BLUE, ORANGE, GREEN, RED = "#8a8a8a", "#3b8bd4", "#e8912d", "#4caf50", "#d9534f"
BARE = "none"  # the colour of a label with no box round it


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


def arrow(x1: float, y1: float, x2: float, y2: float) -> str:
    turn = f"translate({x2:g} {y2:g}) rotate({degrees(atan2(y2 - y1, x2 - x1)):.0f})"
    line, head = f'<path d="M{x1:g} {y1:g}L{x2:g} {y2:g}"/>', f'<path d="M-6-4 0 0-6 4" transform="{turn}"/>'
    return f'<g fill="none" stroke="currentColor">{line}{head}</g>'


def cells(values: Iterable[object], colour: str = GREY) -> list[Box]:
    """A box for each value. A space is made visible."""
    return [Box("·" if value == " " else str(value), 1, colour) for value in values]


def bit_cells(mask: int, count: int, colour: str = BLUE) -> list[Box]:
    """The lowest bits of a number, with bit 0 on the left."""
    return [Box("1", 1, colour) if mask >> place & 1 else Box("0", 1, BARE) for place in range(count)]


def grid(
    rows: Sequence[tuple[str, Sequence[Box]]], description: str, arrows: Collection[tuple[int, int, int]] = ()
) -> HTML:
    """Rows of boxes, each with its name on the left. A row of no boxes is a heading.

    An arrow is `(row, a box in it, a box in the next row)`.
    """
    left = 8 * max(len(name) for name, row in rows if row) + 8
    column = min(88, (WIDTH - left) // max(sum(cell.columns for cell in row) for _, row in rows))
    shapes, middles, tops, y = [], [], [], 1
    for number, (name, row) in enumerate(rows):
        shapes.append(caption(0, y + 18, name))
        x = left
        middles.append([])
        tops.append(y)
        for cell in row:
            width = cell.columns * column - 3
            shapes.append(box(x, y, width, cell.label, cell.colour))
            middles[-1].append(x + width / 2)
            x += width + 3
        y += 62 if any(start == number for start, _, _ in arrows) else 30
    shapes += [arrow(middles[row][a], tops[row] + 28, middles[row + 1][b], tops[row + 1] - 3) for row, a, b in arrows]
    return drawing(shapes, y, description)


def masks(characters: str, named: Mapping[str, int], description: str) -> HTML:
    """Bit masks under the text that they describe. The last is the result."""
    colours = [BLUE] * (len(named) - 1) + [ORANGE]
    rows = [(name, bit_cells(named[name], len(characters), colours.pop(0))) for name in named]
    return grid([("text", cells(characters)), *rows], description)


def graph(nodes: Mapping[str, tuple[int, int, Box]], edges: Iterable[tuple[str, str]], description: str) -> HTML:
    """Boxes joined by arrows. A node is the x of its middle, its row, and its box. An arrow runs down or rightwards."""
    halves = {name: 4.6 * len(cell.label) + 10 for name, (_, _, cell) in nodes.items()}
    shapes = [
        box(x - halves[name], 58 * row + 1, 2 * halves[name], cell.label, cell.colour)
        for name, (x, row, cell) in nodes.items()
    ]
    for start, end in edges:
        (x1, row1, _), (x2, row2, _) = nodes[start], nodes[end]
        if row1 == row2:
            shapes.append(arrow(x1 + halves[start] + 2, 58 * row1 + 14, x2 - halves[end] - 3, 58 * row1 + 14))
        else:
            shapes.append(arrow(x1, 58 * row1 + 29, x2, 58 * row2 - 2))
    return drawing(shapes, 58 * max(row for _, row, _ in nodes.values()) + 30, description)
