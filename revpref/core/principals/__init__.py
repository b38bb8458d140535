"""Pricing rules, their payoffs and their regret."""
