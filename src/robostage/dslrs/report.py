"""What the DSLRs, real or simulated, tell the rest of the graph."""

from dataclasses import dataclass, field

from robostage.messages.health import Health, Level
from robostage.takes.ledger import by_reason

_NEWEST_LISTED = 100


@dataclass(frozen=True)
class Report:
    doing: str = "connecting"
    waiting: str = "connecting"
    """Why a take must wait a moment."""
    open: str = ""
    rolling: str = ""
    """The open take's id, once each camera has started or been given up."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why each camera that can't film can't."""
    pending: list[str] = field(default_factory=list)
    """The takes whose movies are on their way, oldest first."""
    failed: list[str] = field(default_factory=list)
    """The takes that lack movies which can't come as things are."""
    owed_bytes: int = 0
    problem: str = ""
    warning: str = ""

    def health(self) -> Health:
        values = {
            "waiting": self.waiting,
            "open": self.open,
            "rolling": self.rolling,
            "missing": " ".join(self.missing),
            "missing_because": by_reason(self.missing),
            "pending": " ".join(self.pending[-_NEWEST_LISTED:]),
            "pending_takes": str(len(self.pending)),
            "failed": " ".join(self.failed[-_NEWEST_LISTED:]),
            "owed_bytes": str(self.owed_bytes),
        }
        if problem := "; ".join(filter(None, [values["missing_because"], self.problem])):
            return Health(problem, Level.ERROR, values)
        if self.warning:
            return Health(f"{self.doing}; {self.warning}", Level.WARN, values)
        return Health(self.doing, values=values)
