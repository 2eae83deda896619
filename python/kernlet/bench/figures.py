"""What follows from a measured case."""

from typing import Any, TypeAlias

from kernlet.bench.case import KERNLET

Result: TypeAlias = dict[str, Any]

BANDS = {"<0.5x": 0.5, "0.5-0.9x": 0.9, "0.9-1.0x": 1.0, ">=1.0x": float("inf")}
# On a shared machine, a ratio this near to 1 is a tie.
TIE = 0.1
# How far a ceiling may move across a round.
MAX_DRIFT = 0.15


def footprint(work: dict[str, float]) -> float:
    return work.get("footprint", work.get("bytes", 0))


def cost(result: Result, contestant: str = KERNLET) -> float:
    return float(result["results"][contestant]["median"])


def labels(result: Result, peer: str) -> list[str]:
    """Why no floor may rest on this peer, if anything."""
    return list(result["results"][peer].get("labels", []))


def timed_peers(result: Result) -> list[str]:
    """Fastest first."""
    timed = [name for name, entry in result["results"].items() if name != KERNLET and "median" in entry]
    return sorted(timed, key=lambda name: cost(result, name))


def best_peer(result: Result) -> str | None:
    """The fastest without a label, or failing that the fastest."""
    return min(timed_peers(result), key=lambda name: bool(labels(result, name)), default=None)


def ratio(result: Result) -> float | None:
    """Above 1 where Kernlet takes less time or memory."""
    peer = best_peer(result)
    return None if peer is None else cost(result, peer) / cost(result)


def undisturbed_ratio(result: Result) -> float | None:
    """The ratio of the 10th percentiles. Where a core is shared at times, medians are down to luck."""
    peer, timed = best_peer(result), result["results"]
    if peer is None:
        return None
    rivals = [name for name in timed_peers(result) if labels(result, name) == labels(result, peer)]
    return float(min(timed[name]["p10"] for name in rivals) / timed[KERNLET]["p10"])


def band(gain: float) -> str:
    return next(name for name, limit in BANDS.items() if gain < limit)


def seconds_lost(result: Result) -> float:
    gain = ratio(result)
    return 0 if gain is None or result["measure"] == "memory" else cost(result) * (1 - gain)


def operations(result: Result) -> tuple[str, float] | None:
    """The unit of a case's arithmetic, and how much of it one call does."""
    return next(
        ((unit, count) for unit, count in result["work"].items() if unit.endswith(("flops", "ops"))), None
    )


def peak(result: Result, unit: str) -> float:
    """A vector holds half as many f64, and the bf16 dot instruction does the work of two FMAs."""
    if unit == "int8_ops":
        return float(result["ceilings"][unit])
    return float(
        result["ceilings"]["f32_flops"]
        * (0.5 if unit == "f64_flops" else 2 if "-bf16/" in result["path"] else 1)
    )


def ceiling_share(result: Result) -> tuple[str, float] | None:
    """The ceiling that the case comes nearest to, and its share of that."""
    shares, ceilings = {}, result.get("ceilings")
    if ceilings and (counted := operations(result)):
        shares["the int8 peak" if counted[0] == "int8_ops" else "the FMA peak"] = counted[1] / peak(
            result, counted[0]
        )
    if ceilings and "bytes" in result["work"]:
        name, rate = (
            ("a copy", ceilings["copy_bytes"]) if "copy_bytes" in ceilings else ("DRAM", ceilings["bytes"])
        )
        shares[name] = result["work"]["bytes"] / rate
    nearest = max(shares, key=shares.__getitem__, default=None)
    return None if nearest is None else (nearest, shares[nearest] / cost(result))
