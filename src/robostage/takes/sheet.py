"""Takes' labels, to and from a CSV file that a spreadsheet opens and saves."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer

from robostage.errors import RefusedError
from robostage.takes.catalogue import Summary, folded, number_of
from robostage.takes.take import MAX_TEXT, TEXTS

MAX_BYTES = 64 << 20
CLEAR = "(none)"
_EDITABLE = (*TEXTS, "discarded")
_SHOWN = "status", "verdict", "duration_s"
_TAKE_COLUMNS = "take", "id", "take id"
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_YES, _NO = "yes y true 1 x wahr vrai verdadero ja", "no n false 0 falsch faux falso nein"
_TITLE_LINES = 20
Changes = dict[str, str | bool]


def as_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which reading takes off again."""
    return "'" * bool(_FORMULA.match(text)) + text


def write_sheet(path: Path, takes: Sequence[Summary]) -> None:
    if path.exists():
        raise RefusedError(f"{path} exists, and may hold your edits. Name another file")
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["take", *_EDITABLE, *_SHOWN])
        for take in takes:
            cells = [take["id"], *(take[key] for key in TEXTS), "yes" if take["status"] == "discarded" else "no"]
            writer.writerow([*map(as_cell, cells), *(take[key] for key in _SHOWN)])


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if path.stat().st_size > MAX_BYTES:
        raise RefusedError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(str(decoded or ""), newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            heads = ([folded(cell) for cell in row] for row, _ in zip(reader, range(_TITLE_LINES), strict=False))
            header = next((h for h in heads if set(h) & set(_TAKE_COLUMNS) and set(h) & set(_EDITABLE)), None)
        except csv.Error:
            continue
        if header is None:
            continue
        header = ["take" if name in _TAKE_COLUMNS else name for name in header]
        if twice := [name for name in ("take", *_EDITABLE) if header.count(name) > 1]:
            raise RefusedError(f"{path} has two columns for {twice[0]}. Keep one")
        try:
            for row in reader:
                if any(cell.strip() for cell in row[len(header) :]) or (len(row) > len(header) and not header[-1]):
                    raise RefusedError(
                        f"{path}:{reader.line_num}: this row has more cells than the header. Quote its text"
                    )
                if any(cell.strip() for cell in row) and [folded(cell) for cell in row[1:]] != header[1:]:
                    yield reader.line_num, dict(zip(header, row, strict=False))
        except csv.Error as error:
            raise RefusedError(f"{path}:{reader.line_num}: {error}") from error
        return
    raise RefusedError(f"{path} has no header with a column `take` and any of {', '.join(_EDITABLE)}. Save it as CSV")


def read_sheet(path: Path, takes: Sequence[Summary]) -> dict[str, Changes]:
    """What differs from each take's labels, by its path. An empty cell changes nothing, and `(none)` clears."""
    by_name: dict[object, list[Summary]] = {}
    for take in takes:
        for name in {take["id"], Path(take["path"]).name, number_of(take["id"])}:
            by_name.setdefault(name, []).append(take)
    wanted: dict[str, Changes] = {}
    for line, row in _rows(path):
        name = row.get("take", "").strip().lstrip("'")
        number = re.fullmatch(r"([0-9]{1,12})([.,]0*)?", name)
        if len(found := by_name.get(int(number[1]) if number else name, [])) != 1:
            problem = "several takes are" if found else "no take is"
            raise RefusedError(f"{path}:{line}: {problem} named {name[:60]!r}. Nothing was changed")
        own = wanted.setdefault(found[0]["path"], {})
        for key in (key for key in _EDITABLE if row.get(key, "").strip()):
            value = _value(f"{path}:{line}", key, row[key].strip())
            if own.setdefault(key, value) != value:
                raise RefusedError(f"{path}:{line}: an earlier row gives this take another {key}. Nothing was changed")
    now = {
        take["path"]: {key: take[key].strip() for key in TEXTS} | {"discarded": take["status"] == "discarded"}
        for take in takes
    }
    changes = {
        take: {key: value for key, value in own.items() if value != now[take][key]} for take, own in wanted.items()
    }
    return {take: own for take, own in changes.items() if own}


def _value(where: str, key: str, cell: str) -> str | bool:
    if key == "discarded":
        if folded(cell) not in f"{_YES} {_NO}".split():
            raise RefusedError(f"{where}: discarded is yes or no, not {cell[:40]!r}. Nothing was changed")
        return folded(cell) in _YES.split()
    if len(cell) > MAX_TEXT + 1:
        raise RefusedError(f"{where}: its {key} has over {MAX_TEXT} characters. Nothing was changed")
    if re.fullmatch(r"#N/A|#[A-Z/0]+[!?]|Err:\d{3}", cell):
        raise RefusedError(f"{where}: its {key} is the spreadsheet's error {cell}. Start the text with an apostrophe")
    return "" if folded(cell) == CLEAR else cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell
