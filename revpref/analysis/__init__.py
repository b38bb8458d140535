"""From market data to answers: audit, learn, predict, bound, price and tax.

``data`` is a DataFrame, or the path of a CSV, TSV, Excel or Parquet file. The keywords of ``read`` say how it
is laid out. A table of results says in ``attrs["reading"]`` how the data were understood, and an
answer from a twin says in ``attrs["notes"]`` what it assumes.
"""

from revpref.analysis.auditing import audit, garp
from revpref.analysis.consumers import budget_bounds, money_metric
from revpref.analysis.elasticity import elasticities
from revpref.analysis.forecasts import bounds, predict
from revpref.analysis.groups import read
from revpref.analysis.holdouts import holdout
from revpref.analysis.pricing import price
from revpref.analysis.taxes import tax
from revpref.analysis.traffic import counters, flows, tolls
from revpref.analysis.traffic_fit import calibrate, read_network
from revpref.analysis.twins import learn

__all__ = [
    "audit", "bounds", "budget_bounds", "calibrate", "counters", "elasticities", "flows", "garp", "holdout", "learn",
    "money_metric", "predict", "price", "read", "read_network", "tax", "tolls",
]  # fmt: skip
