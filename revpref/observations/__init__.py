"""What is seen of an agent, with its labels."""

from revpref.observations.record import Observations, checked_names, domain_of, for_goods, on_sale, unchecked

__all__ = ["Observations", "checked_names", "domain_of", "for_goods", "on_sale", "unchecked"]
