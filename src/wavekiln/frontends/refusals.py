"""One message for all that a model file uses and Wavekiln lacks."""

from collections.abc import Iterable

from wavekiln.errors import UnsupportedError


class UnsupportedNodesError(UnsupportedError):
    """Everything that stands in the way, one line for each node."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n  ".join([f"{len(self.problems)} nodes are not supported:", *self.problems])
