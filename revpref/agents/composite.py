"""Base of the agents that are made of other agents, and take their kind."""

from typing import Any

from revpref.agents.base import Agent, model_of


class Composite(Agent):
    def __init__(self, like: Agent) -> None:
        model = model_of(like)
        vars(self).update(kind=like.kind, _kind=model.kind, domain=model.domain, goods=model.goods)

    def value(self, x: Any) -> Any:
        """Return what a mean bundle is worth to buyers, or what a mean choice costs other agents."""
        return self._each_row("x", x, self._model().given_level)

    cost = value
