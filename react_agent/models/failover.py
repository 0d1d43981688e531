"""An ordered list of models, with failover to the next one on an OutageError."""

import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from react_agent.errors import OutageError
from react_agent.events import Notice
from react_agent.models.base import Completion, Model, Request

COOLDOWN_SECONDS = 300  # during which a model that failed is tried last


class Failover(Model):
    """Its profile and context size are those of the model that is tried first."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models = models
        self._cooldown_end: dict[Model, float] = {}
        self.name = ", ".join(model.name for model in models)
        self.endpoint = ", ".join(model.endpoint for model in models)
        self._copy_attributes(models[0])

    async def resolve(self, load: bool = True) -> None:
        await (model := self._sort_models()[0]).resolve(load)
        self._copy_attributes(model)

    def prepare(self, request: Request) -> AsyncGenerator[Notice]:
        return self._models[0].prepare(request)

    def stream(self, request: Request) -> Completion:
        return self.dispatch(lambda model: model.stream(request))

    async def dispatch[T](
        self, attempt: Callable[[Model], AsyncGenerator[T]]
    ) -> AsyncGenerator[T | Notice]:
        candidates = self._sort_models()
        while True:
            model = candidates.pop(0)
            try:
                async with aclosing(model.dispatch(attempt)) as items:
                    async for item in items:
                        yield item
                return
            except OutageError as error:
                if not candidates:
                    raise
                self._cooldown_end[model] = time.monotonic() + COOLDOWN_SECONDS
                yield Notice(f"{error} Switching to {candidates[0].name or 'the next endpoint'}.")

    def _sort_models(self) -> list[Model]:
        now = time.monotonic()
        return sorted(self._models, key=lambda model: self._cooldown_end.get(model, 0) > now)

    def _copy_attributes(self, model: Model) -> None:
        self.profile, self.profile_reason = model.profile, model.profile_reason
        self.context_tokens = model.context_tokens
