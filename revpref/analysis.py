"""From market data to answers: audit, learn, predict, bound, price and tax.

``data`` is a DataFrame, or the path of a CSV, TSV, Excel or Parquet file. The keywords of ``read`` say how it
is laid out. A table of results says in ``attrs["reading"]`` how the data were understood, and an
answer from a twin says in ``attrs["notes"]`` what it assumes.
"""

from revpref.answers.bounds import bounds
from revpref.answers.elasticity import elasticities
from revpref.answers.forecasts import predict
from revpref.answers.groups import read
from revpref.answers.holdouts import holdout
from revpref.answers.pricing import price
from revpref.answers.taxes import tax
from revpref.answers.twins import learn
from revpref.consumers.audit import audit, garp
from revpref.consumers.bounds import budget_bounds, money_metric
from revpref.traffic.calibration import calibrate, read_network
from revpref.traffic.forecasts import counters, flows, tolls

__all__ = [
    "audit", "bounds", "budget_bounds", "calibrate", "counters", "elasticities", "flows", "garp", "holdout", "learn",
    "money_metric", "predict", "price", "read", "read_network", "tax", "tolls",
]  # fmt: skip
