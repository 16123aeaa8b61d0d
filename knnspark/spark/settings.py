"""What a search is fitted with."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    features: Sequence[str]
    categorical: Sequence[str] = ()
    classes: str | None = None  # a label column of classes
    targets: str | None = None  # a label column of numbers
    id: str | None = None
    included: Sequence[str] = ()
    groups: Sequence[str] = ()
    metric: str = "euclidean"
    p: float = 2.0
    scaling: str = "auto"
    recall: float = 1.0
    hashing: str = "auto"
    plan: str = "auto"
    keep_invalid: bool = False
    seed: int = 0

    @property
    def label(self) -> str | None:
        return self.classes or self.targets
