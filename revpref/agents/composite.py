"""Base of the agents that are made of other agents, and take their kind."""

from typing import Any

from revpref.agents.base import Agent, model_of


class Composite(Agent):
    def __init__(self, like: Agent) -> None:
        model = model_of(like)
        vars(self).update(kind=like.kind, _kind=model.kind, domain=model.domain, goods=model.goods)

    def value(self, x: Any) -> Any:
        """Return what a mean bundle is worth to buyers, or what a mean choice costs other agents.

        Parameters
        ----------
        x : array, Series or DataFrame
            One mean choice, or a row per choice.

        Returns
        -------
        float or ndarray
            The value or cost of each, when it is shared out among the members at one set of prices.

        Examples
        --------
        >>> buyer = rp.Buyer(rp.functions.Power([3], 0.5))
        >>> rp.Population([buyer, buyer]).value([[4]]).round(4)
        array([6.])
        """
        return self._each_row("x", x, self._as_model().given_level)

    cost = value
