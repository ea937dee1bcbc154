"""The speed-up chart, as SVG. It paints its own background, so it reads on any page."""

import math
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP, ROW = 860, 290, 700, 78, 30
STYLE = """
svg { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
.page { fill: #ffffff } text { fill: #1f2328 } .note { fill: #59636e }
.title { font-size: 16px; font-weight: 600 } .value { font-weight: 600 }
.workload { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
.grid { stroke: #d8dee4 } .parity { stroke: #59636e; stroke-dasharray: 3 3 }
.met { fill: #4c9be8 } .missed { fill: #e8a23c } .target { stroke: #1f2328; stroke-width: 2 }
@media (prefers-color-scheme: dark) {
.page { fill: #0d1117 } text { fill: #f0f6fc } .note { fill: #9198a1 }
.grid { stroke: #2f353d } .parity { stroke: #9198a1 }
.met { fill: #2f7fd6 } .missed { fill: #b87a1c } .target { stroke: #f0f6fc }
}
"""


class Bar(NamedTuple):
    workload: str
    peer: str
    speed_up: float
    target: float


def text(x: float, y: float, words: str, kind: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, kind: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" class="{kind}"/>'


def box(x: float, y: float, width: float, height: float, kind: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" rx="3" class="{kind}"/>'


def draw(bars: list[Bar]) -> str:
    limit = math.ceil(max(max(bar.speed_up, bar.target) for bar in bars))
    unit, bottom = (RIGHT - LEFT) / limit, TOP + ROW * len(bars)
    height, title = bottom + 34, "Speed of a training step against the fastest peer"
    parts = [
        box(0, 0, WIDTH, height, "page"),
        text(20, 30, title, "title"),
        box(LEFT, 48, 12, 12, "met"),
        text(LEFT + 18, 59, "target met", "note"),
        box(LEFT + 110, 48, 12, 12, "missed"),
        text(LEFT + 128, 59, "target missed", "note"),
        upright(LEFT + 244, 46, 62, "target"),
        text(LEFT + 253, 59, "target", "note"),
        text(RIGHT + 60, 59, "fastest peer", "note"),
    ]
    for tick in range(0, limit + 1, math.ceil(limit / 10)):
        parts.append(upright(LEFT + tick * unit, TOP, bottom, "grid"))
        parts.append(text(LEFT + tick * unit, bottom + 18, f"{tick}×", "note", "middle"))
    for i, bar in enumerate(bars):
        y, kind = TOP + ROW * i, "met" if bar.speed_up >= bar.target else "missed"
        parts += [
            text(LEFT - 12, y + 19, bar.workload, "workload", "end"),
            box(LEFT, y + 7, bar.speed_up * unit, 16, kind),
            upright(LEFT + bar.target * unit, y + 3, y + 27, "target"),
            text(RIGHT + 50, y + 20, f"{bar.speed_up:.1f}×", "value", "end"),
            text(RIGHT + 60, y + 20, bar.peer, "note"),
        ]
    parts.append(upright(LEFT + unit, TOP, bottom, "parity"))
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    head = [opening, f"<title>{title}</title>", f"<style>{STYLE}</style>"]
    return "\n".join([*head, *parts, "</svg>\n"])
