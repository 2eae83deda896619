"""Kernlet itself, decoding one token of one session at a time."""

import kernlet


def describe() -> dict[str, str]:
    return {"version": f"Kernlet {kernlet.__version__}"}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {"KERNLET_THREADS": str(threads)}


def hold(target: str) -> bool:
    return True
