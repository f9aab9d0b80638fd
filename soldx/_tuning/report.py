"""What `tune` returns. Pickles of release 0.1.0 name this module: it must keep its place."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Winner:
    """The fastest plan for one use of what was tuned. Times are for one problem of a batch."""

    use: str
    plan: str  # its label, which may change with any release
    nanoseconds: float
    nanoseconds_before: float | None  # of the plan that was in force; None if it failed
    outcomes: Mapping[str, float | str]  # for each plan tried, its time or why it has none
    path: Path | None  # where it is saved


@dataclass(frozen=True, repr=False)
class Report:
    """What `tune` found."""

    gpu: str | None  # None under emulation
    winners: tuple[Winner, ...]

    def __repr__(self) -> str:
        lines = [self.gpu or "Emulated: these times are not a GPU's."]
        for winner in self.winners:
            before = winner.nanoseconds_before
            gain = (
                f", {before / winner.nanoseconds:.2f}x the earlier plan's speed" if before else ""
            )
            lines += [
                f"{winner.use}: {winner.nanoseconds:.4g} ns a problem{gain}",
                f"  best of {len(winner.outcomes)}: {winner.plan}",
            ]
        folders = {winner.path.parent for winner in self.winners if winner.path}
        return "\n".join([*lines, f"Saved in {folders.pop()}" if folders else "Nothing was saved."])
