"""Record the lessons again on the embedded model: python -m react_agent.lessons.record [NAME...]"""

import sys

from react_agent.display.story import play_run
from react_agent.events import Reply
from react_agent.lessons import recordings
from react_agent.lessons.recordings import create_default_model, run_scene
from react_agent.lessons.script import LESSONS, RECORDED_LESSONS, Scene
from react_agent.models import Completion, Model, Request
from react_agent.protocols.text.grammar import build_reply_grammar

_UNSTOPPED_OPTIONS = {"max_tokens": 100}  # bounds a reply that has no stop sequence


class _StagedModel(Model):
    """Applies a scene's staging to `model`. `cache` gives identical requests the same reply."""

    def __init__(self, model: Model, scene: Scene, cache: dict[str, Reply]) -> None:
        self._model, self._scene, self._cache = model, scene, cache
        self._turn = 0

    async def stream(self, request: Request) -> Completion:
        self._turn += 1
        if text := self._scene.written_replies.get(self._turn):
            yield Reply(text, model="staged")
            return
        if self._scene.runs_past_pause:
            grammar = "" if self._turn == 1 else build_reply_grammar([])
            request = Request(
                request.messages, request.preamble, grammar=grammar, options=_UNSTOPPED_OPTIONS
            )
        if (key := repr((request.messages, request.tools, request.grammar))) not in self._cache:
            async for item in self._model.stream(request):
                if isinstance(item, Reply):
                    self._cache[key] = item
        yield self._cache[key]


def record(names: list[str], model: Model) -> None:
    """Record the lessons in `names`, printing and saving each when it completes."""
    cache: dict[str, Reply] = {}
    for name in names:
        scenes = [
            [run_scene(scene, mode, _StagedModel(model, scene, cache)) for mode in scene.modes]
            for scene in LESSONS[name].scenes
        ]
        for run in (run for runs in scenes for run in runs):
            play_run(run)
            if run.status == "error":
                sys.exit(f"The lesson {name} failed, and keeps its old recording.")
        recordings.save_recording(name, model.name, scenes)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(RECORDED_LESSONS):
        sys.exit(
            f"Cannot record NAME {min(unknown)!r}. Choose from: {', '.join(RECORDED_LESSONS)}."
        )
    record(sys.argv[1:] or RECORDED_LESSONS, create_default_model())
