"""Reads a take back, against its checksums."""

from collections.abc import Iterator
from pathlib import Path

from robostage.messages.bag_index import MCAP_NAME
from robostage.messages.bag_repair import check_bag
from robostage.takes.ledger import Filed
from robostage.takes.rolls import hash_file
from robostage.takes.take import Take


def verify(take: Take, second_copy: Path | None) -> Iterator[tuple[Path, str]]:
    """Each file that has a checksum, with what is wrong with it, if anything."""
    if take.record().status != "recording":
        yield take.bag / MCAP_NAME, check_bag(take.bag)
    ledger = take.ledger()
    for camera, entry in ledger.cameras.items() if ledger else ():
        if not entry.arrived:
            yield take.path / "video" / camera, "its movie has not arrived, so don't format its card"
        for name, filed in entry.files.items():
            for root in (take.path, *([second_copy / take.path.name] if second_copy else [])):
                yield (path := root / "video" / camera / name), _problem(path, filed)


def _problem(path: Path, filed: Filed) -> str:
    try:
        if (size := path.stat().st_size) != filed.size:
            return f"it has {size:,} bytes in place of {filed.size:,}"
        return "" if hash_file(path).hexdigest() == filed.xxh3_128 else "its checksum is wrong"
    except OSError as error:
        return str(error.strerror)
