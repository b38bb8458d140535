"""From market data to answers: audit, learn, predict, bound and price.

``data`` is a DataFrame, or the path of a CSV, TSV, Excel or Parquet file. The keywords of ``read`` say how it
is laid out. A table of results says in ``attrs["reading"]`` how the data were understood.
"""

from revpref.analysis.auditing import audit, garp
from revpref.analysis.consumers import budget_bounds, money_metric
from revpref.analysis.forecasts import bounds, predict, price
from revpref.analysis.groups import read
from revpref.analysis.holdouts import holdout

__all__ = ["audit", "bounds", "budget_bounds", "garp", "holdout", "money_metric", "predict", "price", "read"]
