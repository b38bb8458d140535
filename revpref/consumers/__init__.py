"""Consumers, who spend a budget: their families of utility, tests of rationality, learners and answers."""
