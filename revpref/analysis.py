"""From market data to answers: audit, learn, predict, bound, price and tax.

``data`` is a DataFrame, the path of a CSV, TSV, Excel or Parquet file, ``Observations``, or what ``read`` returns. The
keywords of ``read`` say how a table is laid out. A table of results says in ``attrs["reading"]`` how the data were
understood, and an answer from a twin says in ``attrs["notes"]`` what it assumes.
"""

from revpref.answers.bounds import bounds
from revpref.answers.data import read
from revpref.answers.forecasts import effects, elasticities, predict, tax
from revpref.answers.learning import holdout, learn
from revpref.answers.pricing import price
from revpref.consumers.audit import audit, garp
from revpref.consumers.bounds import budget_bounds, money_metric
from revpref.menus.contracts import contract
from revpref.traffic.calibration import calibrate, read_network
from revpref.traffic.forecasts import counters, flows, tolls

__all__ = [
    "audit", "bounds", "budget_bounds", "calibrate", "contract", "counters", "effects", "elasticities", "flows",
    "garp", "holdout", "learn", "money_metric", "predict", "price", "read", "read_network", "tax", "tolls",
]  # fmt: skip
