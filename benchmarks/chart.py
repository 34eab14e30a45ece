"""Draw the herd's chart from its table in docs/performance.md: python -m benchmarks.chart"""

from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
CHART = DOCS / "images" / "herd.svg"

_WIDTH, _LABELS, _LONGEST_BAR, _ROW = 720, 150, 500, 26
_STYLE = """
    text { font: 14px system-ui, sans-serif; fill: #1f2328 }
    .title, .ours text { font-weight: 600 }
    rect { fill: #a8b1bd }
    .ours rect { fill: #3b5bdb }
"""


def read_table():
    """By the herd's size, each contender's delay in seconds."""
    page = (DOCS / "performance.md").read_text()
    table = page[page.index("| p99 start delay") :].partition("\n\n")[0]
    heads, _, *rows = (
        [cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.split("\n")
    )
    return {
        size: {row[0].partition(",")[0]: float(row[column].split()[0]) for row in rows}
        for column, size in enumerate(heads[1:], start=1)
    }


def draw(herds):
    shapes, top = [], 0
    for size, delays in herds.items():
        top += _ROW + 6
        title = f"{size} due in one second: p99 start delay, less is better"
        shapes.append(f'<text class="title" x="12" y="{top - 6}">{escape(title)}</text>')
        for name, seconds in delays.items():
            length = round(seconds / max(delays.values()) * _LONGEST_BAR)
            shapes.append(
                f'<g class="{"ours" if name == "Tickwell" else "theirs"}">'
                f'<text x="12" y="{top + 18}">{escape(name)}</text>'
                f'<rect x="{_LABELS}" y="{top + 4}" width="{length}" height="18" rx="2"/>'
                f'<text x="{_LABELS + length + 6}" y="{top + 18}">{seconds:g} s</text></g>'
            )
            top += _ROW
        top += 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top}">',
            f"<style>{_STYLE}</style>",
            f'<path d="M0 0H{_WIDTH}V{top}H0z" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    CHART.write_text(draw(read_table()))
