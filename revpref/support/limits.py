"""Sizes past which input is refused at once, before it can exhaust time or memory."""

from dataclasses import dataclass

from revpref.support.errors import InputError


@dataclass(frozen=True)
class Limit:
    what: str
    most: int
    remedy: str

    def check(self, size: float, *key: str | int) -> None:
        if size > self.most:
            raise InputError(f"{size:,.0f} {self.what} is over the limit of {self.most:,}. {self.remedy}", *key)


SCENARIO_BYTES = Limit("bytes in a scenario file", 2_000_000, "Move long lists into CSV files.")
DATA_BYTES = Limit("bytes in a data file", 1_000_000_000, "Split the file.")
YAML_DEPTH = Limit("levels of YAML nesting", 30, "Flatten the file.")
YAML_VALUES = Limit("YAML values, with aliases expanded,", 500_000, "Use fewer aliases, or CSV files.")
GOODS = Limit("goods or outcomes", 4096, "Group them.")
PRODUCTS = Limit("products of a contract", 12, "Each one doubles the outcomes.")
LINKS = Limit("links", 200_000, "Use a coarser network.")
PIECES = Limit("pieces of a drawn function", 10_000, "Ask for fewer.")
MEMBERS = Limit("members of a population", 10_000, "Use fewer, with weights.")
RUNS = Limit("runs in a study", 1_000_000, "Use fewer replications or fewer values under vary.")
RUN_CELLS = Limit("rounds x goods in a run", 100_000_000, "Use fewer rounds or test draws.")
STUDY_CELLS = Limit("rounds x goods in a study", 10_000_000_000, "Split the study.")
MATCHING_ROWS = Limit("rows in a matching", 20_000, "rp.fit gives the same verdict at any size.")
GROUP_ROUNDS = Limit("rounds in one group of market data", 10_000, "Split the data by store or consumer.")
SURVEY_ROUNDS = Limit("budgets of one consumer, or households in a survey", 500_000, "Draw a sample.")
CATEGORIES = Limit("categories in one covariate", 60, "Merge rare ones, or give numbers.")
LEARNED_GOODS = Limit("goods for a parametric learner", 128, "FCF and Separable take any number.")
LATENCY_WEIGHTS = Limit("links x powers for the latency learner", 16_000, "Use fewer powers.")
CALIBRATED_FACTORS = Limit("latency terms and origins to calibrate", 10_000, "Use a coarser network.")
VARIABLES = Limit("variables to minimise over", 10_000, "The metric is dense; use L-BFGS-B.")
