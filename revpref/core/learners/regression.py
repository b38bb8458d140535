"""Any regressor as a learner, to race against those that know the agent is rational."""

import copy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent, Model
from revpref.core.agents.kind import KINDS, Kind
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations, domain_of
from revpref.numerics.regions import Polyhedron
from revpref.support.arrays import Array, row_dots, vector
from revpref.support.errors import InputError, LearningError
from revpref.support.options import about


@dataclass(frozen=True)
class Regression(BuiltInLearner):
    """Predicts each good's choice from all prices with a regressor of your own, such as one of scikit-learn's.

    The twin only responds. It has no hidden function, need not be rational, and cannot be saved. Its answers are moved
    to the nearest that the domain allows. For a consumer, budget shares are predicted from prices over the budget.

    Parameters
    ----------
    estimator : object
        Anything with ``fit(X, y)`` and ``predict(X)``. A copy is fitted for each good. A ``random_state`` that is None
        is set to 0, so that results repeat.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> seen = rp.Observations(prices=[[1], [2], [3]], choices=[[6], [4], [2]], kind="buyer")
    >>> rp.learners.Regression(LinearRegression()).learn(seen).respond([[2.5], [9]]).round(3).tolist()
    [[3.0], [0.0]]
    """

    estimator: Annotated[
        Any, about('Anything with fit and predict. In a scenario: {type: "sklearn.linear_model:Ridge", alpha: 1}.')
    ]
    _estimates_mean = True

    def __post_init__(self) -> None:
        fits = all(callable(getattr(self.estimator, method, None)) for method in ("fit", "predict"))
        if not fits or isinstance(self.estimator, type):
            raise InputError(f"should be an object with fit and predict, not {self.estimator!r:.60}", "estimator")

    def _learns(self, kind: Kind) -> bool:
        return True

    def _learn(self, seen: Observations) -> Agent:
        inputs, targets, budget = seen.prices, seen.choices, None
        if KINDS[seen.kind].ordinal:
            budgets = row_dots(seen.prices, seen.choices)[:, None]
            if budgets.min() <= 0:
                raise LearningError(f"nothing was spent in row {np.argmin(budgets)}, so it shows no budget shares.")
            inputs, targets, budget = seen.prices / budgets, seen.prices * seen.choices / budgets, np.median(budgets)
        return RegressionTwin(seen, [self._fitted(inputs, column) for column in targets.T], budget)

    def _fitted(self, inputs: Array, target: Array) -> Any:
        estimator = copy.deepcopy(self.estimator)
        if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
            options = estimator.get_params().items()
            estimator.set_params(**{key: 0 for key, value in options if key.endswith("random_state") and value is None})
        try:
            estimator.fit(np.array(inputs), np.array(target))
            estimator.predict(np.array(inputs[:1]))  # Nearest neighbours find out only now that they are too few.
        except ValueError as error:
            raise LearningError(f"{type(estimator).__name__} failed on {len(inputs)} rounds: {error}") from None
        return estimator


class RegressionTwin(Agent):
    def __init__(self, seen: Observations, estimators: list[Any], budget: Any) -> None:
        vars(self).update(kind=seen.kind, _kind=KINDS[seen.kind], domain=domain_of(seen))
        self.estimators, self.budget = estimators, budget

    def respond(self, prices: Any, budget: Any = None) -> Array:
        """Return the predicted choice. A consumer's ``budget`` is by default the median of those seen."""
        if budget is None:
            return super().respond(prices)
        return self._each_row("prices", prices, lambda rows: self._as_model().spend(rows, budget))

    def __repr__(self) -> str:
        return f"RegressionTwin({self.estimators[0]!r})"

    def _as_model(self) -> Model:
        return _Predictions(self, self._kind)


class _Predictions(Model):
    agent: RegressionTwin
    only_responds = True

    def given_function(self) -> Any:
        raise InputError(f"a twin from Regression only responds, and has no {self.kind.function_name} or gradient.")

    def _predicted(self, inputs: Array) -> Array:
        if not len(inputs):
            return inputs
        columns = np.column_stack([np.ravel(estimator.predict(inputs)) for estimator in self.agent.estimators])
        if columns.shape != inputs.shape or not np.isfinite(columns).all():
            raise InputError(f"{type(self.agent.estimators[0]).__name__}.predict must give a finite number per row.")
        return columns.astype(float)

    def solve(self, prices: Array) -> Array:
        if self.kind.ordinal:
            return self.spend(prices, self.agent.budget)
        choices = self._predicted(prices)
        return self.region.nearest(choices) if isinstance(self.region, Polyhedron) else np.maximum(choices, 0)

    def spend(self, prices: Array, budgets: Array) -> Array:
        if not self.kind.ordinal:
            return super().spend(prices, budgets)
        budgets = vector("budget", budgets, len(prices))[:, None]
        if prices.min(initial=1) <= 0 or budgets.min(initial=1) <= 0:
            raise InputError("a consumer's prices and budget must be above 0")
        shares = np.maximum(self._predicted(prices / budgets), np.finfo(float).tiny)
        return shares / shares.sum(axis=1, keepdims=True) * budgets / prices
