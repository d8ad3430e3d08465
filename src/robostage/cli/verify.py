"""robostage verify"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.takes import verify as checking
from robostage.takes.store import Store
from robostage.takes.take import Take

_READERS = 4


def verify(folder: Path, /, second_copy: Path | None = None, json: bool = False) -> None:
    """Read back each bag and each Canon movie, against its checksums. Nothing is changed.

    Args:
        folder: A folder of takes, or one take.
        second_copy: The rig's recording.second_copy, to check the movies there too.
        json: Print JSON and nothing else.
    """
    takes, console = Store(folder).takes(), Console(stderr=True)
    if not takes:
        raise RefusedError(f"there are no takes in {folder}")
    pool = ThreadPoolExecutor(_READERS)
    try:
        checks = pool.map(lambda take: _check(take, second_copy), takes)
        results = list(track(checks, "", len(takes), console=console, transient=True, disable=not console.is_terminal))
    finally:
        pool.shutdown(cancel_futures=True)
    problems = [(problem["path"], problem["problem"]) for result in results for problem in result["problems"]]
    if json:
        terminal.print_json(results)
    elif problems:
        terminal.print_table(["file", "problem"], problems)
    else:
        print(f"{sum(result['files'] for result in results)} files of {len(takes)} take(s) are whole")
    if problems:
        raise RefusedError(f"{len(problems)} file(s) are damaged or missing")


def _check(take: Take, second_copy: Path | None) -> dict[str, Any]:
    try:
        files = list(checking.verify(take, second_copy))
    except (RefusedError, OSError) as error:
        files = [(take.path, str(error))]
    problems = [{"path": str(path), "problem": problem} for path, problem in files if problem]
    return {"id": take.path.name, "files": len(files), "problems": problems}


def main(arguments: list[str]) -> None:
    terminal.run("verify", verify, arguments)
