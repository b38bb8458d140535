"""The one loop of rounds, which alone holds the true agent."""

from revpref.rounds.draws import design_of, test_draws, uniform_draws
from revpref.rounds.loop import Seat, play, play_together

__all__ = ["Seat", "design_of", "play", "play_together", "test_draws", "uniform_draws"]
