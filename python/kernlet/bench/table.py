"""Measured cases as text."""

from collections import Counter
from typing import Any, NamedTuple

from kernlet.bench import figures, peers
from kernlet.bench.case import KERNLET
from kernlet.bench.figures import Result
from kernlet.bench.floors import Verdict


class Row(NamedTuple):
    case: str
    kernlet: str
    best_peer: str
    ratio: str
    notes: str

    def __str__(self) -> str:
        return f"{self.case:<46}{self.kernlet:>14}{self.best_peer:>14}{self.ratio:>8}  {self.notes}".rstrip()


HEADER = Row("case", "kernlet", "best peer", "ratio", "notes")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if abs(seconds) >= 1 else (1e3, "ms") if abs(seconds) >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def figure(result: Result, contestant: str = KERNLET) -> str:
    cost = figures.cost(result, contestant)
    if "tokens" in result["work"]:
        return f"{result['work']['tokens'] / cost:.1f} tok/s"
    if counted := figures.operations(result):
        return f"{counted[1] / cost / 1e9:.1f} {'GOP/s' if counted[0] == 'int8_ops' else 'GFLOP/s'}"
    return f"{cost / 1e6:.0f} MB" if result["measure"] == "memory" else duration(cost)


def _named(result: Result, peer: str) -> str:
    labels = figures.labels(result, peer)
    return f"{peer} ({', '.join(labels)})" if labels else peer


def row(result: Result, shared: bool) -> Row:
    if "wrong" in result:
        return Row(result["name"], "WRONG", "-", "-", result["wrong"])
    peer, gain = figures.best_peer(result), figures.ratio(result)
    if peer is None or gain is None:
        compared, notes = ("-", "-"), ["no peer: " + result["results"][result["peers"][0]]["cannot_run"]]
    else:
        compared = figure(result, peer), f"{gain:.2f}x"
        notes = [_named(result, peer) + (", a tie" if shared and abs(gain - 1) < figures.TIE else "")]
        shown = figures.timed_peers(result)[:1]
        if result["parameters"].get("shows_each_peer"):
            shown = list({peers.rival(name): name for name in reversed(figures.timed_peers(result))}.values())
        notes += [
            f"{figures.cost(result, name) / figures.cost(result):.2f}x {_named(result, name)}"
            for name in shown
            if name != peer
        ]
    if share := figures.ceiling_share(result):
        notes.append(f"{share[1]:.0%} of {share[0]}")
    if result["measure"] == "memory" and "file_bytes" in result["parameters"]:
        notes.append(f"file {result['parameters']['file_bytes'] / 1e6:.0f} MB")
    if result["parameters"].get("shows_tail"):
        own = result["results"][KERNLET]
        notes.append(f"p50 {duration(own['median'])}, p99 {duration(own['p99'])} of {len(own['samples'])}")
    drift = max((entry["drift"] for entry in result.get("rounds", []) if entry["kept"]), default=0)
    if drift > figures.MAX_DRIFT and result["measure"] != "memory":
        notes.append(f"a ceiling moved {drift:.0%}")
        if undisturbed := figures.undisturbed_ratio(result):
            notes.append(f"{undisturbed:.2f}x at p10")
    if reruns := result.get("reruns"):
        notes.append("reruns " + " ".join(f"{figures.ratio(run) or 0:.2f}x" for run in reruns))
    return Row(result["name"], figure(result), *compared, "; ".join(notes))


CENSUS_HEADER = ("kernel", "launches", "time", "each", "weights")


def census(result: Result) -> list[tuple[str, ...]]:
    """The kernels of one call on a GPU, slowest first, then their total."""
    entries = sorted(result["census"], key=lambda entry: -entry["seconds"])
    total: dict[str, Any] = {"path": "all"} | {
        key: sum(entry[key] for entry in entries) for key in ("launches", "seconds", "weight_bytes")
    }
    return [
        (
            entry["path"],
            str(entry["launches"]),
            duration(entry["seconds"]),
            duration(entry["seconds"] / entry["launches"]),
            f"{entry['weight_bytes'] / 1e6:.1f} MB" if entry["weight_bytes"] else "",
        )
        for entry in [*entries, total]
    ]


def census_text(result: Result) -> str:
    lines = [f"\nOne call of {result['name']}, with each kernel timed alone:"]
    for path, *cells in (CENSUS_HEADER, *census(result)):
        lines.append((f"{path:<36}" + "".join(f"{cell:>12}" for cell in cells)).rstrip())
    return "\n".join(lines) + "\n"


def ranked(results: list[Result]) -> list[Result]:
    """Wrong results, then by the time lost to the peer in one call."""
    return sorted(results, key=lambda result: ("wrong" not in result, -figures.seconds_lost(result)))


def summary(results: list[Result], verdicts: list[Verdict]) -> list[str]:
    counts = Counter(figures.band(gain) for result in results if (gain := figures.ratio(result)) is not None)
    bands = "; ".join(f"{name}: {counts[name]}" for name in figures.BANDS)
    return [bands, *(f"{'holds' if holds else 'MISSED'}: {text}" for text, holds in verdicts)]
