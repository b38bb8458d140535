"""The learners that serve several kinds of agent. None of them can reach the truth."""
