"""A run as a Markdown page and as a workbook."""

import re
from pathlib import Path
from typing import Any

from kernlet.bench import figures, table
from kernlet.bench.case import KERNLET
from kernlet.bench.floors import Verdict

Run = dict[str, Any]


def _about(run: Run) -> dict[str, str]:
    """The machine, the build and the peers."""
    facts = {
        "date": run["date"],
        "machine": run["machine"],
        **run["host"],
        "peers held to": run["peers_held_to"],
    }
    facts |= {name: ", ".join(f"{k} {v}" for k, v in peer.items()) for name, peer in run["peers"].items()}
    return {name: str(value) for name, value in facts.items()}


def _text(value: str) -> str:
    """A model's file name is the user's, and must not turn into markup."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(value.split()))


def _table(*rows: tuple[str, ...]) -> list[str]:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in rows]
    return [lines[0], "| --- " * len(rows[0]) + "|", *lines[1:]]


def write_markdown(run: Run, verdicts: list[Verdict], path: Path) -> None:
    sections: dict[str, list[tuple[str, ...]]] = {name: [] for name in ("Wrong", *figures.BANDS, "No peer")}
    for result in table.ranked(run["cases"]):
        gain, lost = figures.ratio(result), figures.seconds_lost(result)
        section = "Wrong" if "wrong" in result else "No peer" if gain is None else figures.band(gain)
        cells = table.row(result, run["machine"] == "shared")
        sections[section].append((*cells, table.duration(lost) if lost > 0 else "", result.get("path", "")))
    lines = [
        "# Kernlet benchmark",
        "",
        *(f"- {_text(line)}" for line in table.summary(run["cases"], verdicts)),
    ]
    for name, rows in sections.items():
        if rows:
            lines += ["", f"## {_text(name)}", "", *_table((*table.HEADER, "lost per call", "path"), *rows)]
    for result in run["cases"]:
        if "census" in result:
            lines += [
                "",
                f"## Launches of {_text(result['name'])}",
                "",
                *_table(table.CENSUS_HEADER, *table.census(result)),
            ]
    absent = [
        (result["name"], peer, entry["cannot_run"])
        for result in run["cases"]
        for peer, entry in result["results"].items()
        if "cannot_run" in entry
    ]
    lines += ["", "## The run", "", *_table(("", ""), *_about(run).items())]
    if absent:
        lines += ["", "## What peers could not run", "", *_table(("case", "peer", "why"), *absent)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")


def write_workbook(run: Run, verdicts: list[Verdict], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font

    book = Workbook()
    book.remove(book.active)

    def add_sheet(title: str, header: list[str], rows: list[list[Any]]) -> None:
        sheet = book.create_sheet(title)
        for number, values in enumerate([header, *rows], 1):
            for column, value in enumerate(values, 1):
                cell = sheet.cell(number, column)
                if isinstance(value, str):
                    cell.value = ILLEGAL_CHARACTERS_RE.sub("?", value.encode(errors="replace").decode())
                    cell.data_type = "s"  # even if it starts with "="
                else:
                    cell.value = value
        for column in sheet.columns:
            column[0].font = Font(bold=True)
            widest = max(len(cell.value) if isinstance(cell.value, str) else 10 for cell in column)
            sheet.column_dimensions[column[0].column_letter].width = min(widest + 3, 70)
        sheet.freeze_panes, sheet.auto_filter.ref = "B2", sheet.dimensions

    cases, contestants = [], []
    for result in table.ranked(run["cases"]):
        name, peer, gain = result["name"], figures.best_peer(result), figures.ratio(result)
        unit = "bytes" if result["measure"] == "memory" else "seconds"
        own = result["results"].get(KERNLET, {}).get("median")
        compared = [peer, peer and figures.cost(result, peer), gain, gain and figures.band(gain)]
        nearest = figures.ceiling_share(result) or (None, None)
        notes = table.row(result, run["machine"] == "shared").notes
        cases.append([name, result["threads"], unit, own, *compared, *nearest, result.get("path"), notes])
        for who, entry in result["results"].items():
            note = entry.get("cannot_run", ", ".join(entry.get("labels", [])))
            contestants.append([name, who, unit, *(entry.get(key) for key in ("median", "p10", "p90")), note])
    header = (
        "case,threads,unit,kernlet,best peer,its median,ratio,band,nearest ceiling,share of it,path,notes"
    )
    add_sheet("Cases", header.split(","), cases)
    add_sheet("Contestants", ["case", "contestant", "unit", "median", "p10", "p90", "note"], contestants)
    add_sheet("Floors", ["floor", "holds"], [list(verdict) for verdict in verdicts])
    add_sheet("Run", ["name", "value"], [list(fact) for fact in _about(run).items()])
    book.save(path)
