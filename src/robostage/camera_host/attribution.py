"""Which movies on a card belong to a roll that its host did not watch from start to stop."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from robostage.takes.rolls import Roll

_SPLIT_BYTES = 3_900_000_000  # a FAT32 card takes no file of 4 GiB


def new_movies(roll: Roll, card: Mapping[str, int]) -> list[str]:
    return sorted(path for path, size in card.items() if roll.earlier.get(path) != size)


def doubt(roll: Roll, card: Mapping[str, int], claimed: Collection[tuple[str, int]]) -> str:
    """Why the new movies may not be the roll's. It is blank if they are one recording that nothing else explains.

    Nothing is deleted from a card while its roll is open, and no date is read.
    """
    if not (new := new_movies(roll, card)):
        return ""
    if not roll.started:
        reason = "the camera was never seen to start"
    elif any(card.get(path) != size for path, size in roll.earlier.items()):
        reason = "the card has been changed"
    elif any(card[path] < _SPLIT_BYTES for path in new[:-1]) or any((path, card[path]) in claimed for path in new):
        reason = "the camera has filmed something else too"
    else:
        return ""
    names = ", ".join(PurePosixPath(path).name for path in new[:10])
    return f"its movie can't be told for certain, since {reason}. Left on the card: {names}"
