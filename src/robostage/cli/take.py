"""robostage take"""

from pathlib import Path
from typing import TYPE_CHECKING

from robostage.cli import terminal
from robostage.cli.graph import connect
from robostage.cli.takes import verdict_text
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.takes.take import Take

if TYPE_CHECKING:
    from robostage.nodes.client import Client

_VERDICT_S = 2.0


def start(
    task: str | None = None,
    operator: str | None = None,
    object: str | None = None,  # noqa: A002
    material: str | None = None,
    network: bool = False,
    json: bool = False,
) -> None:
    """Start a take. Returns once every required topic is being recorded, the DSLRs roll and the flash is over.

    Args:
        task: What the operator is asked to do. It stays set for later takes.
        operator: Who is demonstrating. It stays set for later takes.
        object: What is handled. It stays set too.
        material: What that is made of. It stays set too.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    with connect(network) as client:
        client.wait(lambda: client.take["state"], 10.0)
        if client.take["state"] in ("starting", "recording"):  # the texts would go to that take
            raise RefusedError(f"{client.take['id'] or 'a take'} is still being recorded. Stop it first")
        try:
            _report(
                "recording", _ask(client, "start", task=task, operator=operator, object=object, material=material), json
            )
        except KeyboardInterrupt:
            raise RefusedError("interrupted, but the take may still start. `robostage take discard` ends it") from None


def stop(label: str | None = None, wait: bool = False, network: bool = False, json: bool = False) -> None:
    """Stop the take. Returns with its first verdict, once its bag is safely on the disk.

    Args:
        label: How the take went, such as success or failure.
        wait: Also wait for the DSLRs' movies, and for the whole verdict.
        network: Look for the graph beyond this machine.
        json: Print JSON and nothing else.
    """
    with connect(network) as client:
        from robostage.nodes.peers import Status
        from robostage.nodes.twin_session import wait_for_movies

        dslrs, verdict = Status(client, topics.DSLR_STATUS), Status(client, topics.VERDICT)
        path = _ask(client, "stop", label=label)
        if wait:
            from robostage.dataset.processing import process

            wait_for_movies(client, dslrs, path.name)
            process(Take(path))
        else:
            client.wait(lambda: verdict["id"] == path.name, _VERDICT_S)
    summary = Take(path).summary()
    if json:
        terminal.print_json(summary)
    else:
        faults = [f"  {each['message']}" for each in summary["findings"] if each["severity"] != "note"]
        terminal.print_lines([f"saved {path}", f"verdict: {verdict_text(summary) or 'still to come'}", *faults])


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
