"""Scenario files, and running them."""

from revpref.scenario.running import run

__all__ = ["run"]
