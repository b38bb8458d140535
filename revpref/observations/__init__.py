"""What is seen of an agent, with its labels."""

from revpref.observations.record import Observations, checked_names

__all__ = ["Observations", "checked_names"]
