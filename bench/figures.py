"""From samples to medians and ratios, a table, and a chart."""

from statistics import median

from bench.meter import Series

OURS = "weirline"


def summary(results: dict[str, Series]) -> dict:
    """Each ratio is the best peer's median over ours, so wall and CPU may be of different peers."""
    sides = {name: _side(series) for name, series in results.items()}
    peers = [name for name in sides if name != OURS]
    if not peers:
        return {"sides": sides}
    ratios = {
        f"{kind}_ratio": round(min(sides[p][kind][0] for p in peers) / sides[OURS][kind][0], 2)
        for kind in ("wall", "cpu")
    }
    return {"peer": min(peers, key=lambda name: sides[name]["wall"]), **ratios, "sides": sides}


def _side(series: Series) -> dict:
    cold, *steady = series.samples
    figures = {"cold": [cold.wall, cold.cpu], "peak_mb": round(series.peak_mb)}
    for kind in ("wall", "cpu"):
        values = [getattr(sample, kind) for sample in steady]
        figures[kind] = [median(values), min(values), max(values)]
    return figures


def table(cases: dict[str, dict]) -> str:
    lines = [
        "| case | side | wall, s | CPU, s | cold (CPU), s | peak MB | wall ratio | CPU ratio |",
        "|---" * 8 + "|",
    ]
    for case, found in cases.items():
        for name, side in found["sides"].items():
            wall, cpu = ("{:.2f} ({:.2f} to {:.2f})".format(*side[k]) for k in ("wall", "cpu"))
            ratios = [
                f"{found[k]:.1f}x" if name == OURS and k in found else ""
                for k in ("wall_ratio", "cpu_ratio")
            ]
            cold = "{:.2f} ({:.2f})".format(*side["cold"])
            cells = [f"`{case}`" if name == OURS else "", name, wall, cpu, cold, side["peak_mb"]]
            lines.append("| " + " | ".join(map(str, cells + ratios)) + " |")
    return "\n".join(lines)


def chart(cases: dict[str, dict]) -> str:
    """Bars for each case's two ratios, as SVG. The dashed line is the best peer."""
    cases = {name: found for name, found in cases.items() if "peer" in found}
    left, width, row = 150, 480, 44
    longest = max(found[kind] for found in cases.values() for kind in ("wall_ratio", "cpu_ratio"))
    height = 50 + row * len(cases)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">The best peer\'s time over weirline\'s</text>',
    ]
    for number, (case, found) in enumerate(cases.items()):
        top = 40 + number * row
        parts.append(f'<text x="{left - 10}" y="{top + 20}" text-anchor="end">{case}</text>')
        for offset, kind, colour in ((0, "wall", "#1f6feb"), (17, "CPU", "#8fb8f5")):
            ratio = found[f"{kind.lower()}_ratio"]
            y, length = top + offset, round(width * ratio / longest)
            parts.append(f'<rect x="{left}" y="{y}" width="{length}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{left + length + 6}" y="{y + 12}">{ratio:.1f}x {kind}</text>')
    even = left + round(width / longest)
    parts.append(f'<path d="M{even} 34V{height - 10}" stroke="black" stroke-dasharray="3"/>')
    size = f'width="{left + width + 100}" height="{height}"'
    font = 'font-family="sans-serif" font-size="13"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"]
    )
