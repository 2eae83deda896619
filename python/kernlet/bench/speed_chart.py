"""Draws the `llm` suite's speeds as bars beside its peers', at the run's highest thread count."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from kernlet.bench import figures, peers
from kernlet.bench.case import KERNLET
from kernlet.bench.figures import Result

# They stay apart for the common kinds of colour blindness.
_COLOURS = {KERNLET: "#0072b2", "ik_llama.cpp": "#e69f00", "llama.cpp": "#999999"}


def _title(given: dict[str, Any]) -> str:
    if given["prompt"]:
        return f"Prompt of {given['prompt']}"
    return f"Decode at depth {given['depth']}" if given["depth"] else "Decode"


def speeds(result: Result) -> dict[str, float]:
    """Tokens per second for each library, at its best settings."""
    best: dict[str, float] = {}
    for name in [KERNLET, *figures.timed_peers(result)]:
        if name == KERNLET or not figures.labels(result, name):
            best.setdefault(peers.library(name), result["work"]["tokens"] / figures.cost(result, name))
    return best


def _draw(axes: Any, results: list[Result]) -> None:
    for place, (library, colour) in enumerate(_COLOURS.items()):
        rows = [(row, each) for row, each in enumerate(map(speeds, results)) if library in each]
        if not rows:
            continue
        bars = axes.barh(
            [row + 0.27 * (place - 1) for row, _ in rows],
            [each[library] / each["llama.cpp"] for _, each in rows],
            0.25,
            color=colour,
            label="Kernlet" if library == KERNLET else library,
        )
        labels = [f"{each[library]:.{0 if each[library] >= 100 else 1}f}" for _, each in rows]
        axes.bar_label(bars, labels, padding=2, fontsize="small")
    names = [f"{each['parameters']['shape']} {each['parameters']['dtype']}" for each in results]
    axes.set_yticks(range(len(results)), names, parse_math=False)
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel="times llama.cpp's speed")
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


def write_speed_chart(run: dict[str, Any], path: Path) -> bool:
    """False if no case of the suite was timed beside llama.cpp."""
    timed = [
        result
        for result in run["cases"]
        if result["name"].startswith("llm/") and "tokens" in result["work"] and "wrong" not in result
    ]
    threads = max((result["threads"] for result in timed), default=0)
    panels: dict[str, list[Result]] = defaultdict(list)
    for result in timed:
        if result["threads"] == threads and "llama.cpp" in speeds(result):
            panels[_title(result["parameters"])].append(result)
    if not panels:
        return False
    from matplotlib.figure import Figure

    height = 1.5 + 0.55 * max(map(len, panels.values()))
    picture = Figure(figsize=(max(8, 4.2 * len(panels)), height), layout="constrained")
    for place, (title, members) in enumerate(panels.items(), 1):
        axes = picture.add_subplot(1, len(panels), place, title=title)
        _draw(axes, members)
    picture.legend(
        *picture.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    host = run["host"]
    picture.suptitle(f"Tokens per second on {host['cpu']}, {host['isa_variant']}, threads: {threads}")
    picture.savefig(path, dpi=100)
    return True
