"""Find each student's file among the paths that a teacher names."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from react_agent.errors import ReactAgentError
from react_agent.exercises import EXERCISES, Exercise
from react_agent.tools.builtin.workdir import GENERATED_NAMES

_IGNORED_NAMES = {*GENERATED_NAMES, "__MACOSX", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Submission:
    name: str
    file: Path
    importable_paths: tuple[Path, ...] = ()  # all that its sandbox shows of the user's files
    error: str = ""  # why `file` cannot be checked


def find_submissions(exercise: Exercise, paths: Iterable[Path]) -> list[Submission]:
    """Return a submission for each file in `paths`, and for each entry of each directory."""
    submissions = []
    other_names = [other.file.name for other in EXERCISES.values() if other != exercise]
    for path in paths:
        if not path.is_dir():
            siblings = map(path.with_name, other_names)
            importable = tuple(file for file in siblings if not file.is_symlink())
            submissions.append(Submission(str(path), path, importable))
        elif entries := sorted(entry for entry in path.iterdir() if not _is_ignored(entry.name)):
            submissions += [_inspect_entry(exercise, entry, other_names) for entry in entries]
        else:
            raise ReactAgentError(f"The directory {path} has no submissions. Check --file.")
    return list({submission.file.absolute(): submission for submission in submissions}.values())


def _inspect_entry(exercise: Exercise, entry: Path, other_names: list[str]) -> Submission:
    """An entry that cannot be checked is a submission too, so that no student is omitted."""
    if entry.is_symlink() or not entry.is_dir():
        error = "" if _is_python_file(entry) else "It is not a regular .py file or a directory."
        return Submission(entry.name, entry, error=error)
    files = [
        file
        for file in sorted(entry.rglob("*"))
        if _is_python_file(file)
        and file.name not in other_names
        and not any(map(_is_ignored, file.relative_to(entry).parts))
    ]
    match [file for file in files if file.name == exercise.file.name] or files:
        case [file]:
            return Submission(entry.name, file, (entry,))
        case []:
            error = f"It has no {exercise.file}, and no other .py file for this exercise."
        case candidates:
            names = ", ".join(str(file.relative_to(entry)) for file in candidates[:3])
            error = f"It has {len(candidates)} possible files, such as {names}. Pass one to --file."
    return Submission(entry.name, entry, error=error)


def _is_python_file(path: Path) -> bool:
    # An archive can hold a symlink to a classmate's file, or to one of the teacher's.
    return path.suffix.lower() == ".py" and path.is_file(follow_symlinks=False)


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name in _IGNORED_NAMES
