"""How commands read their arguments and print their results."""

import json
import os
import sys
import webbrowser
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, NoReturn, TypeVar

import tyro

_T = TypeVar("_T")
Flat = Annotated[_T, tyro.conf.arg(name="")]
"""Marks a dataclass whose fields are options of the command itself."""
_PLAIN_FROM_ROWS = 200
_CONFIG = (tyro.conf.FlagCreatePairsOff,)


def run(command: str, function: Callable[..., None], arguments: list[str]) -> None:
    """Call `function`, whose signature and docstring are the command's options and help."""
    tyro.cli(function, args=arguments, prog=f"robostage {command}", config=_CONFIG)


def run_verbs(command: str, verbs: list[Callable[..., None]], arguments: list[str]) -> None:
    named = {verb.__name__.rstrip("_"): verb for verb in verbs}
    tyro.extras.subcommand_cli_from_dict(named, args=arguments, prog=f"robostage {command}", config=_CONFIG)


def bad_usage(command: str, problem: str) -> NoReturn:
    print(f"robostage {command}: {problem}", file=sys.stderr)
    sys.exit(2)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def show_link(link: str, open_it: bool) -> None:
    print(f"The console is at {link}", flush=True)
    if open_it and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):  # or a text browser would open
        webbrowser.open(link)


def plain(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]], drop_empty: bool = False) -> None:
    """Cells are plain text: neither markup nor terminal codes in them take effect. The first column never wraps."""
    if drop_empty:
        columns, *rows = zip(*(each for each in zip(columns, *rows, strict=True) if any(each[1:])), strict=True)
    if len(rows := list(rows)) > _PLAIN_FROM_ROWS:  # laying out takes a millisecond a row
        lines = [[cell if cell.isprintable() else plain(cell) for cell in row] for row in (columns, *rows)]
        widths = [min(max(map(len, cells)), 40) for cells in zip(*lines, strict=True)]
        print("\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, column in enumerate(columns):
        table.add_column(column, no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
