"""What is asked of one build."""

from collections.abc import Mapping
from dataclasses import dataclass, field


class BareOn(str):
    """The value of an option that was given by its name alone."""


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    components: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    jobs: int | None = None
    isolated: bool = True
    values: Mapping[str, str] = field(default_factory=dict)  # of the target's own options
    debug: bool = False
    sanitizers: tuple[str, ...] = ()
    coverage: bool = False
    area: str = "targets"  # any other has folders of its own, and leaves the user's build and dist/ alone
