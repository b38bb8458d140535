"""Stores' sales: the ``Demand`` learner, and its twins with their covariates and intervals."""
