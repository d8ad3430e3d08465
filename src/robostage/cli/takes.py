"""robostage takes"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Literal

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.takes import catalogue
from robostage.takes.catalogue import Selection, Summary
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.takes.verdicts import GRADES

Key = Literal["task", "object", "material", "label", "operator", "verdict", "status"]


def takes(
    folder: Path,
    /,
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    totals: tuple[Key, ...] = (),
    csv: Path | None = None,
    edit: Path | None = None,
    json: bool = False,
) -> None:
    """List the takes in a folder, oldest first. A take whose recorder died is recovered.

    Args:
        folder: The folder that the takes were recorded into.
        totals: Count the takes and their minutes by these, and list no more.
        csv: Write their labels to this new file, for a spreadsheet.
        edit: Change labels to those in this CSV file, and list the takes that changed.
        json: Print JSON and nothing else.
    """
    store = Store(folder)
    summaries, problems = catalogue.summaries_of(store)
    if edit or csv:
        from robostage.takes import sheet
    if edit:
        changes = sheet.read_sheet(edit, summaries)
        chosen = {take["path"] for take in selection.among(summaries)}
        for path in (paths := [path for path in changes if path in chosen]):
            Take(Path(path)).relabel(**changes[path])
        summaries = [Take(Path(path)).summary() for path in paths]
        terminal.print_lines([] if json else [f"changed {len(paths)} take(s)"])
    else:
        summaries = selection.among(summaries)
    if csv:
        sheet.write_sheet(csv, summaries)
    if json:
        terminal.print_json(_totals(summaries, totals) if totals else summaries)
    elif csv:
        terminal.print_lines([f"wrote {len(summaries)} take(s) to {csv}"])
    elif summaries and totals:
        rows = _totals(summaries, totals)
        terminal.print_table(
            list(rows[0]),
            [[str(cell or 0 if isinstance(cell, int) else cell or "") for cell in row.values()] for row in rows],
        )
    elif summaries:
        print_takes(summaries)
    elif not (problems or edit):
        terminal.print_lines([f"There are no{'' if selection == Selection() else ' such'} takes in {store.path}"])
    if problems:
        raise RefusedError("\n".join(problems))


def _totals(summaries: list[Summary], keys: tuple[Key, ...]) -> list[dict[str, object]]:
    """Discarded takes count only by status."""
    groups = defaultdict(list)
    for take in summaries:
        if take["status"] != "discarded" or "status" in keys:
            groups[tuple(catalogue.folded(take[key] or "") for key in keys)].append(take)
    return [
        {key: group[0][key] for key in keys}
        | {"takes": len(group), "minutes": round(sum(take["duration_s"] for take in group) / 60, 2)}
        | {grade: Counter(take["verdict"] for take in group)[grade] for grade in GRADES}
        for _, group in sorted(groups.items())
    ]


def verdict_text(take: Summary) -> str:
    return f"{take['verdict'] or ''}{' so far' * bool(take['verdict'] and not take['verdict_complete'])}"


def print_takes(summaries: list[Summary]) -> None:
    columns = {
        "take": [take["id"] for take in summaries],
        "status": [take["status"] for take in summaries],
        "verdict": [verdict_text(take) for take in summaries],
        "seconds": [f"{take['duration_s']:.1f}" for take in summaries],
        "views": [f"{take['live_cameras']} + {take['movies']}" for take in summaries],
        **{key: [take[key] for take in summaries] for key in ("label", "task", "object", "material")},
        "findings": [
            "; ".join(
                [f["message"] for f in take["findings"] if f["severity"] != "note" or f["kind"] == "movies_missing"][:3]
            )
            for take in summaries
        ],
    }
    terminal.print_table(list(columns), zip(*columns.values(), strict=True), drop_empty=True)


def main(arguments: list[str]) -> None:
    terminal.run("takes", takes, arguments)
