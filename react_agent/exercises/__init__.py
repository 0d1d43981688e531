"""Exercises: a student writes the parts of an agent, and scripted models check them."""

from dataclasses import dataclass
from pathlib import Path

_MARKER = "    # Your code goes here.\n"


@dataclass(frozen=True)
class Exercise:
    """Its solution is the module `file` in this package. The starter ends at its _MARKER line."""

    name: str
    title: str
    level: str
    function: str  # the name of the function to implement

    @property
    def file(self) -> Path:
        # The prefix prevents a student's file from shadowing a module of the same name.
        return Path(f"exercise_{self.name}.py")

    @property
    def solution(self) -> str:
        return self._source.replace(_MARKER, "")

    @property
    def starter(self) -> str:
        return f"{self._source.partition(_MARKER)[0]}{_MARKER}    raise NotImplementedError\n"

    @property
    def _source(self) -> str:
        return (Path(__file__).parent / self.file).read_text("utf-8")


EXERCISES = {
    exercise.name: exercise
    for exercise in (
        Exercise("parse", "Find the Action or the Answer in a reply", "easy", "parse"),
        Exercise("loop", "Write the loop", "easy", "run"),
        Exercise("errors", "Turn mistakes into Observations", "medium", "observe"),
        Exercise("approval", "Ask before a tool changes anything", "medium", "call_tool"),
        Exercise("guards", "Make the loop stop", "hard", "run"),
        Exercise("native", "Write the loop for function calling", "hard", "run"),
    )
}
