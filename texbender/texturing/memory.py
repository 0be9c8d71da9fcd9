"""Keep a job's stages for the next one, where that differs only a little."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from texbender.alignment.aligner import Aligner

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Basis:
    """All that a stage's result depends on."""

    objects: tuple[Any, ...]  # which must be the very same
    values: tuple[Any, ...]  # which must be equal

    def matches(self, other: "Basis") -> bool:
        """Whether a stage gives the same on this and on `other`."""
        return list(map(id, self.objects)) == list(map(id, other.objects)) and self.values == other.values


@dataclass
class StageMemory:
    """The last result of each stage. It helps jobs whose asset has its subject, and whose pictures come aligned."""

    aligner: Aligner | None = None  # used if it is for the subject's mesh
    _results: dict[str, tuple[Basis, Any]] = field(default_factory=dict)

    def recall(self, stage: str, basis: Basis) -> Any:
        """What `stage` gave, if it last ran on this `basis`. Otherwise None."""
        known, result = self._results.get(stage, (None, None))
        return result if known and known.matches(basis) else None

    def keep(self, stage: str, basis: Basis, result: _Result) -> _Result:
        """Remember `result` as what `stage` gives on `basis`, in place of its last, and return it."""
        self._results[stage] = (basis, result)
        return result
