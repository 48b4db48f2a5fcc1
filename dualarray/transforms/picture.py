"""Draws what `explain` and `profile` found, as SVG."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dualarray.core.source_lines import SourceLine

# Text is monospaced, so that its width follows from its length.
_CHARACTER, _ROW, _MARGIN, _GAP = 7.3, 18, 12, 56
_CARD_COLUMNS, _SOURCE_COLUMNS = 34, 72
_BAR_WIDTH = 240
_MAX_CARDS, _MAX_LINES = 12, 48
_INK, _FAINT = "#1f2328", "#656d76"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#b0578d", "#a87400", "#5a4fcf")

Place = tuple[str, int]


class Card(NamedTuple):
    """A kernel or a tape node. Its bar is as long as `weight`, in proportion to the others of its column."""

    title: str
    detail: str
    amount: str
    weight: int
    lines: Sequence[SourceLine]


def picture(summary: str, tape: Sequence[Card], kernels: Sequence[Card]) -> str:
    """The user's lines, between the tape and the kernels. Of a long report it shows the heaviest cards."""
    shown = [_heaviest(tape), _heaviest(kernels)]
    rows = _listing({line[:2] for cards in shown for card in cards for line in card.lines})
    card_width = _CARD_COLUMNS * _CHARACTER + 16
    left = _MARGIN + (card_width + _GAP if tape else 0)
    right = left + _CHARACTER * max([len(text) for _, text in rows] + [24]) + 12
    top = _MARGIN + 3 * _ROW
    heights = {place: top + (row + 0.5) * _ROW for row, (place, _) in enumerate(rows) if place}

    parts = [_text(_MARGIN, _MARGIN + 12, summary, bold=True), _text(left, top - 6, "source", _FAINT)]
    parts.append(_box(left, top, right - left, len(rows) * _ROW, 'fill="#f6f8fa"'))
    for row, (place, text) in enumerate(rows):
        parts.append(_text(left + 6, top + row * _ROW + 13, text, _INK if place else _FAINT))
    bottom = top + len(rows) * _ROW
    for name, cards, kept, x, card_edge, line_edge, colours in (
        ("tape", tape, shown[0], _MARGIN, left - _GAP, left, (_FAINT,)),
        ("kernels", kernels, shown[1], right + _GAP, right + _GAP, right, _COLOURS),
    ):
        if not cards:
            continue
        heading = name if len(kept) == len(cards) else f"{name}: the {len(kept)} largest of {len(cards)}"
        parts.append(_text(x, top - 6, heading, _FAINT))
        y, most = top, max(card.weight for card in cards)
        for number, card in enumerate(kept):
            colour = colours[number % len(colours)]
            height, drawn = _card(card, x, y, card_width, card.weight / max(most, 1), colour)
            parts += [drawn, *_links(card, card_edge, y + height // 2, line_edge, heights, colour)]
            y += height + 8
        bottom = max(bottom, y)
    parts.append(_text(_MARGIN, bottom + _ROW, "solid: the line's value; dashed: its derivative", _FAINT))

    width = max(right + (_GAP + card_width if kernels else 0), _MARGIN + len(summary) * _CHARACTER)
    return _document(summary, round(width + _MARGIN), bottom + _ROW + _MARGIN, parts)


class Bar(NamedTuple):
    """A row of a chart, whose bar has a part for each of `lengths`."""

    label: str
    lengths: Sequence[float]
    amount: str


def bar_chart(summary: str, legend: Sequence[str], bars: Sequence[Bar]) -> str:
    """Stacked bars, each between its label and its amount."""
    labels = [_clipped(bar.label, _SOURCE_COLUMNS) for bar in bars]
    left = 2 * _MARGIN + _CHARACTER * max(map(len, labels), default=0)
    unit = _BAR_WIDTH / (max((sum(bar.lengths) for bar in bars), default=0) or 1)
    parts = [_text(_MARGIN, _MARGIN + 12, summary, bold=True)]
    for number, (name, colour) in enumerate(zip(legend, _COLOURS)):
        parts.append(_text(left + 10 * number * _CHARACTER, _MARGIN + 12 + _ROW, name, colour, bold=True))
    for row, (label, bar) in enumerate(zip(labels, bars), 2):
        x, y = left, _MARGIN + row * _ROW
        for length, colour in zip(bar.lengths, _COLOURS):
            parts.append(_box(x, y + 2, length * unit, _ROW - 4, f'fill="{colour}"'))
            x += length * unit
        parts += [_text(_MARGIN, y + 13, label), _text(x + 6, y + 13, bar.amount, _FAINT)]
    width = max(left + _BAR_WIDTH + 20 * _CHARACTER, 2 * _MARGIN + len(summary) * _CHARACTER)
    return _document(summary, round(width), 2 * _MARGIN + (len(bars) + 2) * _ROW, parts)


def _document(summary: str, width: int, height: int, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" '
        f'font-size="12"><title>{_escaped(summary)}</title>'
        + "\n".join([_box(0, 0, width, height, 'fill="#fff"'), *parts])
        + "</svg>"
    )


def _heaviest(cards: Sequence[Card]) -> list[Card]:
    numbers = sorted(range(len(cards)), key=lambda number: -cards[number].weight)
    return [cards[number] for number in sorted(numbers[:_MAX_CARDS])]


def _listing(places: set[Place]) -> list[tuple[Place | None, str]]:
    """The rows of the source column: each file's name, then its lines."""
    rows: list[tuple[Place | None, str]] = []
    kept = sorted(places)[:_MAX_LINES]
    for file in dict.fromkeys(file for file, _ in kept):
        own = [place for place in kept if place[0] == file]
        texts = textwrap.dedent("\n".join(SourceLine(*place).text.expandtabs(4) for place in own)).split("\n")
        rows.append((None, os.path.basename(file)))
        rows += [(place, f"{place[1]:>4}  {text}") for place, text in zip(own, texts)]
    if len(places) > len(kept):
        rows.append((None, f"and {len(places) - len(kept)} more lines"))
    return [(place, _clipped(text, _SOURCE_COLUMNS)) for place, text in rows] or [
        (None, "nothing was deferred")
    ]


def _card(card: Card, x: float, y: int, width: float, share: float, colour: str) -> tuple[int, str]:
    """The height and the drawing of a card."""
    details = textwrap.wrap(card.detail, _CARD_COLUMNS, max_lines=3, placeholder=" …")
    height = (len(details) + 2) * _ROW + 6
    parts = [
        _box(x, y, width, height, f'fill="#fff" stroke="{colour}"'),
        _box(x + 4, y + height - _ROW - 3, share * (width - 8), _ROW - 1, f'fill="{colour}" opacity="0.2"'),
        _text(x + 8, y + 15, _clipped(card.title, _CARD_COLUMNS), colour, bold=True),
        *(_text(x + 8, y + 15 + row * _ROW, text) for row, text in enumerate([*details, card.amount], 1)),
    ]
    return height, f"<g><title>{_escaped(f'{card.title}: {card.detail}')}</title>{''.join(parts)}</g>"


def _links(
    card: Card, x: float, y: int, end: float, heights: dict[Place, float], colour: str
) -> Iterator[str]:
    for line in card.lines:
        if line[:2] in heights:
            middle, target = (x + end) / 2, heights[line[:2]] + (3 if line.derivative else -2)
            dashes = ' stroke-dasharray="4 3"' if line.derivative else ""
            curve = f"M{x:.1f} {y}C{middle:.1f} {y} {middle:.1f} {target} {end:.1f} {target}"
            yield f'<path d="{curve}" fill="none" stroke="{colour}" stroke-width="1.3"{dashes}/>'


def _box(x: float, y: float, width: float, height: float, paint: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" rx="3" {paint}/>'


def _text(x: float, y: float, text: str, colour: str = _INK, bold: bool = False) -> str:
    style = f'fill="{colour}"' + (' font-weight="bold"' if bold else "")
    return f'<text x="{x:.1f}" y="{y}" {style} xml:space="preserve">{_escaped(text)}</text>'


def _clipped(text: str, columns: int) -> str:
    return text if len(text) <= columns else text[: columns - 1] + "…"


def _escaped(text: str) -> str:
    """XML has no way to write a control character, even escaped."""
    return html.escape("".join(character if character.isprintable() else " " for character in text))
