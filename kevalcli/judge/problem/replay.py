"""A reference with state has to see the same calls as the submission, in the same order."""

from collections.abc import Callable
from typing import Any

from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.variations import Variation


class Replay:
    """The calls so far, and for each kind of arithmetic a model that has seen some of them."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._models: dict[Variation | None, tuple[Any, int]] = {}

    def model_before(
        self, call: Call, arithmetic: Variation | None, new: Callable[[], Any], run: Callable[[Any, Call], object]
    ) -> Any:
        """One that has seen the calls before this one. It is the caller's until that `keep`s it."""
        target = self.calls.index(call)
        model, done = self._models.pop(arithmetic, (None, 0))
        if model is None or done > target:
            model, done = new(), 0
        for earlier in self.calls[done:target]:
            run(model, earlier)
        return model

    def keep(self, model: Any, arithmetic: Variation | None, call: Call, *, has_seen_it: bool) -> None:
        self._models[arithmetic] = model, self.calls.index(call) + has_seen_it
