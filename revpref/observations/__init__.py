"""What is seen of an agent, with its labels."""

from revpref.observations.record import (
    Observations,
    by_round,
    checked_names,
    covariates_of,
    domain_of,
    for_goods,
    on_sale,
    part_of,
    seen_cells,
    unchecked,
)

__all__ = [
    "Observations",
    "by_round",
    "checked_names",
    "covariates_of",
    "domain_of",
    "for_goods",
    "on_sale",
    "part_of",
    "seen_cells",
    "unchecked",
]
