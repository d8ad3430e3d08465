"""robostage fetch"""

import contextlib
import sys
import time
from pathlib import Path

from robostage.cli import terminal
from robostage.cli.takes import print_takes
from robostage.dslrs.array import Array
from robostage.errors import RefusedError
from robostage.rig.loader import load_lab
from robostage.takes.ledger import pending_path
from robostage.takes.store import Store

_SETTLED_S = 1.5
_PROGRESS_S = 5.0


def fetch(folder: Path, /, rig: str, json: bool = False) -> None:
    """Get the Canon movies that a folder's takes still lack, and clear them off the cards. A running graph does this.

    Args:
        folder: The folder that the takes were recorded into.
        rig: The rig file that names the camera hosts.
        json: Print JSON and nothing else.
    """
    lab, store = load_lab(rig), Store(folder)
    if not lab.rig.canons:
        raise RefusedError(f"{lab.path} has no Canons")
    takes = [take for take in store.takes() if pending_path(take.path).exists()]
    with store.claim():
        store.recover()
        with contextlib.closing(Array(lab, store)) as array:
            busy_s = shown_s = time.monotonic()
            while (now_s := time.monotonic()) - busy_s < _SETTLED_S and array.thread.is_alive():
                busy_s = busy_s if array.settled else now_s
                if now_s - shown_s > _PROGRESS_S:
                    shown_s, report = now_s, array.report
                    print(
                        f"{report.owed_bytes / 1e9:.2f} GB to come, in {len(report.pending)} take(s)", file=sys.stderr
                    )
                time.sleep(0.05)
    summaries = [take.summary() for take in takes]
    if json:
        terminal.print_json(summaries)
    elif summaries:
        print_takes(summaries)
    else:
        print(f"No take in {store.path} awaits a movie")
    lacking = [s["id"] for s in summaries if any(finding["kind"] == "movies_missing" for finding in s["findings"])]
    if lacking or array.report.failed or array.report.problem or not array.settled:
        raise RefusedError(
            f"{len({*lacking, *array.report.failed})} take(s) are not complete. {array.report.problem}".strip()
        )


def main(arguments: list[str]) -> None:
    terminal.run("fetch", fetch, arguments)
