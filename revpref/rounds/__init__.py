"""The one loop of rounds, which alone holds the true agent."""

from revpref.rounds.draws import design_of, test_draws, uniform_draws
from revpref.rounds.loop import play

__all__ = ["design_of", "play", "test_draws", "uniform_draws"]
