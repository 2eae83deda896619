"""Turns measured cases into lines to read, and holds them to the floors."""

from statistics import median
from typing import Any, TypeAlias

from kernlet.bench.case import KERNLET

Result: TypeAlias = dict[str, Any]

# On the median ratio to the peer over a phase's cases in the quantized file types, and on each one.
_SPEED_FLOORS = {"prompt512": 1.2, "decode64": 0.95}
_CASE_FLOOR = 0.9
# Peak memory of the 1B shape: this times the file, plus the KV cache and the allowance.
_MEMORY_FLOOR = 1.15
_MEMORY_ALLOWANCE = 150e6

HEADER = f"{'case':<40}{'kernlet':>16}{'best peer':>16}{'ratio':>8}"


def _best_peer(result: Result) -> str | None:
    measured = {name: entry["median"] for name, entry in result["results"].items() if "median" in entry}
    return min((name for name in measured if name != KERNLET), key=measured.__getitem__, default=None)


def _cost(result: Result, contestant: str) -> float:
    return float(result["results"][contestant]["median"])


def ratio(result: Result) -> float | None:
    """Above 1 where Kernlet takes less time or memory."""
    peer = _best_peer(result)
    return None if peer is None else _cost(result, peer) / _cost(result, KERNLET)


def _figure(result: Result, contestant: str) -> str:
    cost, work = _cost(result, contestant), result["work"]
    if "tokens" in work:
        return f"{work['tokens'] / cost:.1f} tok/s"
    if "int8_ops" in work:
        return f"{work['int8_ops'] / cost / 1e9:.1f} GOP/s"
    return f"{cost / 1e6:.0f} MB" if result["measure"] == "memory" else f"{cost:.2f} s"


def _memory_over_file(result: Result) -> float:
    given = result["parameters"]
    return float((_cost(result, KERNLET) - given["kv_bytes"] - _MEMORY_ALLOWANCE) / given["file_bytes"])


def line(result: Result, shared: bool) -> str:
    peer, gain = _best_peer(result), ratio(result)
    text = f"{result['name']:<40}{_figure(result, KERNLET):>16}"
    if peer is None or gain is None:
        notes = ["no peer: " + result["results"][result["peers"][-1]]["cannot_run"]]
        text += f"{'-':>16}{'-':>8}"
    else:
        notes = [peer + (", a tie" if shared and abs(gain - 1) < 0.1 else "")]
        text += f"{_figure(result, peer):>16}{gain:>7.2f}x"
    shares = {
        label: result["work"][unit] / _cost(result, KERNLET) / result["ceilings"][unit]
        for unit, label in (("int8_ops", "the int8 peak"), ("bytes", "memory bandwidth"))
        if unit in result["work"]
    }
    if shares:
        bound = max(shares, key=shares.__getitem__)
        notes.append(f"{shares[bound]:.0%} of {bound}")
    if result["measure"] == "memory" and "file_bytes" in result["parameters"]:
        notes.append(f"file {result['parameters']['file_bytes'] / 1e6:.0f} MB")
    return f"{text}  {'; '.join(notes)}"


def summary(results: list[Result]) -> list[str]:
    ratios = [(gain, result) for result in results if (gain := ratio(result)) is not None]
    bands = {"<0.5x": (0, 0.5), "0.5-0.9x": (0.5, 0.9), "0.9-1.0x": (0.9, 1), ">=1.0x": (1, float("inf"))}
    lines = [
        "; ".join(
            f"{name}: {sum(low <= gain < high for gain, _ in ratios)}" for name, (low, high) in bands.items()
        )
    ]
    losses = [
        (_cost(result, KERNLET) * (1 - gain), result["name"])
        for gain, result in ratios
        if gain < 1 and result["measure"] != "memory"
    ]
    return lines + [
        f"lost {seconds * 1e3:.1f} ms a call: {name}" for seconds, name in sorted(losses, reverse=True)
    ]


def floors(results: list[Result]) -> list[tuple[str, bool]]:
    """Each floor that these results bear on, and whether it holds."""
    gated = [
        result
        for result in results
        if result["parameters"].get("shape") in ("135m", "1b") and result["parameters"]["file_type"] != "bf16"
    ]
    verdicts = []
    for phase, floor in _SPEED_FLOORS.items():
        measured = [ratio(result) for result in gated if result["parameters"]["phase"] == phase]
        gains = [gain for gain in measured if gain is not None]
        if len(gains) < len(measured):
            verdicts.append((f"{phase}: there is no peer to compare with", False))
        elif gains:
            text = f"{phase}: median {median(gains):.2f}x of {len(gains)} (floor {floor})"
            text += f", lowest {min(gains):.2f}x (floor {_CASE_FLOOR})"
            verdicts.append((text, median(gains) >= floor and min(gains) >= _CASE_FLOOR))
    for result in gated:
        if result["measure"] == "memory" and result["parameters"]["shape"] == "1b":
            factor = _memory_over_file(result)
            text = f"{factor:.2f}x the file, plus the KV cache and 150 MB (floor {_MEMORY_FLOOR})"
            verdicts.append((f"{result['name']}: {text}", factor <= _MEMORY_FLOOR))
    return verdicts
