"""Draws each case's speed over its arithmetic intensity, under the ceilings of the same run."""

from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from kernlet.bench import figures
from kernlet.bench.figures import Result

_TITLES = {"f32_flops": "f32 and half types", "f64_flops": "f64", "int8_ops": "int8"}


def _draw(axes: Any, unit: str, results: list[Result]) -> None:
    intensities = np.array([result["work"][unit] / result["work"]["bytes"] for result in results])
    span = np.geomspace(intensities.min() / 2, intensities.max() * 2, 200)
    peak = median(figures.peak(result, unit) for result in results)
    dram = median(result["ceilings"]["bytes"] for result in results)
    axes.plot(span, np.minimum(peak, dram * span) / 1e9, color="black", label="DRAM and peak")
    own = [result["work"][unit] / figures.cost(result) / 1e9 for result in results]
    theirs = [speed / (figures.ratio(result) or np.nan) for speed, result in zip(own, results, strict=True)]
    axes.scatter(intensities, theirs, marker="x", color="tab:orange", label="best peer")
    axes.scatter(intensities, own, facecolors="none", edgecolors="tab:blue", label="Kernlet")
    axes.set(
        xscale="log", yscale="log", xlabel="operations per byte", ylabel="billions of operations per second"
    )
    axes.set_title(f"{_TITLES[unit]}, threads: {results[0]['threads']}")
    axes.legend(loc="lower right")


def write_roofline(results: list[Result], path: Path) -> bool:
    """False if no case counts its operations."""
    panels: dict[tuple[int, str], list[Result]] = defaultdict(list)
    for result in results:
        if "wrong" not in result and (counted := figures.operations(result)):
            panels[result["threads"], counted[0]].append(result)
    if not panels:
        return False
    from matplotlib.figure import Figure

    threads, units = (sorted(set(side)) for side in zip(*panels, strict=True))
    picture = Figure(figsize=(5 * len(units), 4 * len(threads)), layout="constrained")
    for (count, unit), members in panels.items():
        place = threads.index(count) * len(units) + units.index(unit) + 1
        _draw(picture.add_subplot(len(threads), len(units), place), unit, members)
    picture.supxlabel("Data that stays in a cache can pass the slope.", fontsize="small")
    picture.savefig(path, dpi=110)
    return True
