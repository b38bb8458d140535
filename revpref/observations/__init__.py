"""What is seen of an agent, with its labels."""

from revpref.observations.record import Observations, checked_names, on_sale

__all__ = ["Observations", "checked_names", "on_sale"]
