"""robostage take"""

from pathlib import Path
from typing import TYPE_CHECKING

from robostage.cli import terminal
from robostage.cli.graph import connect
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.takes.take import Take

if TYPE_CHECKING:
    from robostage.nodes.client import Client


def start(task: str | None = None, operator: str | None = None, network: bool = False, json: bool = False) -> None:
    """Start a take. Returns once every required topic is being recorded, the DSLRs roll and the flash is over.

    Args:
        task: What the operator is asked to do. It stays set for later takes.
        operator: Who is demonstrating. It stays set for later takes.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    with connect(network) as client:
        client.wait(lambda: client.take["state"], 10.0)
        if client.take["state"] in ("starting", "recording"):  # the texts would go to that take
            raise RefusedError(f"{client.take['id'] or 'a take'} is still being recorded. Stop it first")
        try:
            _report("recording", _ask(client, "start", task=task, operator=operator), json)
        except KeyboardInterrupt:
            raise RefusedError("interrupted, but the take may still start. `robostage take discard` ends it") from None


def stop(label: str | None = None, wait: bool = False, network: bool = False, json: bool = False) -> None:
    """Stop the take. Returns once its bag is safely on the disk.

    Args:
        label: How the take went, such as success or failure.
        wait: Also wait for the DSLRs' movies.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    with connect(network) as client:
        from robostage.nodes.peers import Status
        from robostage.nodes.twin_session import wait_for_movies

        dslrs = Status(client, topics.DSLR_STATUS)
        path = _ask(client, "stop", label=label)
        if wait:
            wait_for_movies(client, dslrs, path.name)
        _report("saved", path, json)


def discard(take: Path | None = None, /, network: bool = False, json: bool = False) -> None:
    """Mark a take as discarded, stopping it if it is open. Nothing is deleted.

    Args:
        take: A take's folder. Without it, the running graph's open or last take.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    _report("discarded", _edit(take, "discard", network, discarded=True), json)


def restore(take: Path | None = None, /, network: bool = False, json: bool = False) -> None:
    """Undo a discard.

    Args:
        take: A take's folder. Without it, the take that the running graph discarded last.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    _report("restored", _edit(take, "restore", network, discarded=False), json)


def label(text: str, take: Path | None = None, /, network: bool = False, json: bool = False) -> None:
    """Label a take.

    Args:
        text: How the take went, such as success or failure.
        take: A take's folder. Without it, the running graph's open or last take.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    _report("labelled", _edit(take, "label", network, label=text), json)


def _ask(client: "Client", verb: str, **texts: str | None) -> Path:
    if given := {name: text for name, text in texts.items() if text is not None}:
        client.set_parameters("director", **given)
    return Path(client.call(f"/take/{verb}"))


def _edit(path: Path | None, verb: str, network: bool, **change: str | bool) -> Path:
    if path is None:
        with connect(network) as client:
            return _ask(client, verb, **{name: text for name, text in change.items() if isinstance(text, str)})
    take = Take(path.absolute())
    take.record()
    take.relabel(**change)
    return take.path


def _report(outcome: str, path: Path, json: bool) -> None:
    if json:
        terminal.print_json({"id": path.name, "path": str(path)})
    else:
        print(outcome, path)


def main(arguments: list[str]) -> None:
    terminal.run_verbs("take", [start, stop, discard, restore, label], arguments)
