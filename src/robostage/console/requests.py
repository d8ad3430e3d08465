"""What a page may ask for."""

from typing import Annotated, Literal

import pydantic

from robostage.takes.take import Text

_Axis = Annotated[float, pydantic.Field(ge=-1, le=1)]
_Axes = tuple[_Axis, _Axis, _Axis]
_Share = Annotated[float, pydantic.Field(ge=0, le=1)]
HandsVerb = Literal["go", "grip", "raise", "lower", "turn", "follow", "place"]


class Look(pydantic.BaseModel):
    """For the next pictures. A page asks only once it has shown the last, so a stalled one costs nothing."""

    do: Literal["look"]
    take: Text | None = None
    """Without one, the live graph."""
    row: int = pydantic.Field(default=0, ge=0)
    chosen: Text | None = None
    cloud: bool = False
    splats: bool = False
    sparing: bool = False
    """Its browser draws without a graphics card."""


class Drive(pydantic.BaseModel):
    """Axes are the viewer's right, away and up."""

    do: Literal["drive"]
    tick_s: float
    """The newest that the page had heard, which shows how late this is."""
    shift: _Axes = (0, 0, 0)
    turn: _Axes = (0, 0, 0)
    grip: _Axis = 0
    move: bool = False
    dragging: bool = False


class Ask(pydantic.BaseModel):
    do: Literal[
        "start", "stop", "halt", "resume", "clear", "reset", "texts", "grasp", "release", "wipe", "point", HandsVerb
    ]
    tick_s: float = 0
    camera: Text = ""
    at: tuple[_Share, _Share] = (0, 0)
    """These two say what is pointed at."""
    texts: dict[Literal["task", "operator"], Text] = {}


class Relabel(pydantic.BaseModel):
    do: Literal["relabel"]
    take: Text
    label: Text | None = None
    discarded: bool | None = None


class Open(pydantic.BaseModel):
    do: Literal["open"]
    take: Text | None


class Search(pydantic.BaseModel):
    do: Literal["search"]
    text: Text


Request = Look | Drive | Ask | Relabel | Open | Search
read_request = pydantic.TypeAdapter[Request](Annotated[Request, pydantic.Field(discriminator="do")]).validate_json
