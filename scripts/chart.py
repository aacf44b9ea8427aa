"""Draws the benchmark's ratios as an SVG dot chart on a logarithmic scale."""

import math
from html import escape

COLOURS = ["#0072b2", "#009e73", "#d55e00", "#cc79a7", "#555555"]
LEFT, DECADE, ROW, TOP = 230, 150, 22, 56


def draw(scenarios: list[str], rows: list[tuple[str, dict[str, float]]]) -> str:
    def x(ratio: float) -> float:
        return round(LEFT + DECADE * (math.log10(ratio) + 0.9), 1)

    width, bottom = x(1600), TOP + ROW * len(rows)
    parts = [f'<rect width="{width}" height="{bottom + 44}" fill="white"/>']
    for ratio in [0.3, 1, 3, 10, 30, 100, 300, 1000]:
        shade = "#333" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x(ratio)} {TOP - 14}V{bottom}" stroke="{shade}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio}x</text>')
    caption = "stock's link time divided by offlink's"
    parts.append(f'<text x="{x(14)}" y="{bottom + 36}" text-anchor="middle">{caption}</text>')
    for place, (scenario, colour) in enumerate(zip(scenarios, COLOURS, strict=True)):
        parts.append(f'<circle cx="{LEFT + 116 * place}" cy="18" r="5" fill="{colour}"/>')
        parts.append(f'<text x="{LEFT + 116 * place + 9}" y="22">{scenario}</text>')
    for place, (label, ratios) in enumerate(rows):
        y = TOP + ROW * place
        parts.append(f'<path d="M{LEFT} {y}H{width}" stroke="#eee"/>')
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(label)}</text>')
        for scenario, colour in zip(scenarios, COLOURS, strict=True):
            if scenario in ratios:
                centre = f'cx="{x(ratios[scenario])}" cy="{y}"'
                parts.append(f'<circle {centre} r="5" fill="{colour}" opacity="0.85"/>')
    size = f'width="{width}" height="{bottom + 44}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
