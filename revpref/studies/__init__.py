"""Scenario files: reading, running, storing and reporting them."""
