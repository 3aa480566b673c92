"""Draws the fp16 forward times that gpu.py printed, as SVG.

python bench/chart.py < results.md > docs/layers.svg
"""

import sys

WIDTH, LABELS, LONGEST, PITCH = 640, 70, 500, 30
COLOURS = {"Best peer": "#b0b7c0", "Pumice": "#d9622b", "Floor": "#222222"}


def read_cells(results: str) -> list[tuple[str, float, float, float]]:
    """The case, its floor, our time and the better peer's."""
    table = results.split("### fp16")[1].split("###")[0]
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if ", " in line[:12]]
    # The forward times end with a ratio, and as many columns follow for the gradients.
    return [
        (row[0], float(row[1]), float(row[2]), min(map(float, row[3 : len(row) // 2])))
        for row in rows
        if len(row) > 3
    ]


def bar(name: str, x: float, y: float, width: float, height: float) -> str:
    box = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f'<rect {box} fill="{COLOURS[name]}"/>'


def text(x: float, y: float, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}">{words}</text>'


def draw(cells: list[tuple[str, float, float, float]]) -> str:
    parts = [text(4, 16, "One fp16 layer, forward, in microseconds. Each case has its own scale.")]
    for index, name in enumerate(COLOURS):
        x = LABELS + 130 * index
        parts += [bar(name, x, 28, 10, 10), text(x + 15, 37, name)]
    for index, (case, floor, ours, peer) in enumerate(cells):
        y, scale = 50 + PITCH * index, LONGEST / max(ours, peer)
        parts.append(text(4, y + 16, case))
        for name, time, top in (("Best peer", peer, y), ("Pumice", ours, y + 12)):
            parts.append(bar(name, LABELS, top, time * scale, 11))
            parts.append(text(LABELS + time * scale + 5, top + 10, f"{time:.0f}"))
        parts.append(bar("Floor", LABELS + floor * scale, y, 2, 23))
    size = f'width="{WIDTH}" height="{55 + PITCH * len(cells)}"'
    style = 'font-family="sans-serif" font-size="12"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    print(draw(read_cells(sys.stdin.read())))
