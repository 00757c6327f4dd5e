"""How a rank was started."""


class Invocation:
    """Most ranks of a job have the same one, so a file has each once, and a rank an index.

    It is no dataclass, so that msgspec asks our hooks to turn it into that index and back.
    """

    __slots__ = ("_hash", "arguments", "launcher", "variables")

    def __init__(
        self,
        arguments: tuple[str, ...],
        variables: dict[str, str],
        launcher: str | None = None,
    ) -> None:
        # The program comes first. The last ends in "..." if some are left out.
        self.arguments = arguments
        # Those of speed_variables.def that were set.
        self.variables = dict(sorted(variables.items()))
        # Its name in launchers.toml.
        self.launcher = launcher
        self._hash = hash((arguments, *self.variables.items()))

    def fields(self) -> dict[str, object]:
        return {"arguments": self.arguments, "variables": self.variables, "launcher": self.launcher}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Invocation) and (self is other or self.fields() == other.fields())

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Invocation({self.arguments}, {self.variables}, {self.launcher!r})"
