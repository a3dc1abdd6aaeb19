"""Runs the two packages by turns, and keeps each one's best round."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.cases import CASES, MAIN
from benchmarks.worker import Worker


class Result(NamedTuple):
    name: str
    ours: dict[str, float]
    theirs: dict[str, float]
    median_ratio: float
    """Of each round's own CPU ratio. On a busy machine the best rounds flatter the side that is shorter."""

    def ratio(self, figure: str = "cpu_s") -> float:
        return self.theirs[figure] / self.ours[figure]


def best(trials: list[dict[str, float]]) -> dict[str, float]:
    return {figure: min(trial[figure] for trial in trials) for figure in trials[0]}


def compare(names: Iterable[str], rounds: int) -> Iterator[Result]:
    with Worker("redraft") as ours, Worker("langgraph") as theirs:
        for name in names:
            for worker in (ours, theirs):
                worker.run(name, 10)
            size = CASES[name].size
            turns = [(ours.run(name, size), theirs.run(name, size)) for _ in range(rounds)]
            ratio = median(second["cpu_s"] / first["cpu_s"] for first, second in turns)
            yield Result(name, *(best(list(side)) for side in zip(*turns, strict=True)), ratio)


LEGEND = (
    "Times are each side's best round, and ratios are LangGraph's over Redraft's. The median ratio is of "
    "each round's own CPU ratio. docs/performance.md says what each workload does, and what its size counts."
)
HEADER = (
    "| Workload | Size | Redraft CPU ms | LangGraph CPU ms | CPU ratio | Median ratio "
    "| Redraft wall ms | LangGraph wall ms | Wall ratio |\n|---" + "|--:" * 8 + "|"
)


def row(result: Result) -> str:
    def times(figure: str) -> list[float]:
        return [result.ours[figure] * 1000, result.theirs[figure] * 1000, result.ratio(figure)]

    figures = [*times("cpu_s"), result.median_ratio, *times("wall_s")]
    cells = [result.name, str(CASES[result.name].size), *(f"{figure:.1f}" for figure in figures)]
    return "| " + " | ".join(cells) + " |"


def summary(results: list[Result]) -> str:
    lines = []
    if main := [result for result in results if result.name in MAIN]:
        of_best = geometric_mean(result.ratio() for result in main)
        of_medians = geometric_mean(result.median_ratio for result in main)
        lines.append(
            f"Geometric mean over {len(main)} of the {len(MAIN)} main workloads: "
            f"{of_best:.1f} for the CPU ratios, {of_medians:.1f} for the median ratios."
        )
    stored = [result for result in results if "stored_bytes" in result.ours]
    if stored:
        lines += ["", "| Stored bytes over text bytes | Redraft | LangGraph |", "|---|--:|--:|"]
    for result in stored:
        ours, theirs = (side["stored_bytes"] / side["text_bytes"] for side in (result.ours, result.theirs))
        lines.append(f"| {result.name} | {ours:.2f} | {theirs:.1f} |")
    return "\n".join(lines)


def chart(results: list[Result]) -> str:
    """Return an SVG with a bar for each median ratio."""
    left, width, pitch = 150, 480, 22
    scale = width / max(result.median_ratio for result in results)
    height = 44 + pitch * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" font-family="sans-serif" '
        f'font-size="12"><rect width="700" height="{height}" fill="#fff"/>',
        '<text x="12" y="20" font-size="14">LangGraph\'s CPU time over Redraft\'s (median)</text>',
    ]
    for index, result in enumerate(results):
        y, bar = 34 + pitch * index, result.median_ratio * scale
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{result.name}</text>',
            f'<rect x="{left}" y="{y}" width="{bar:.0f}" height="16" fill="#6b9bd1"/>',
            f'<text x="{left + bar + 6:.0f}" y="{y + 12}">{result.median_ratio:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
