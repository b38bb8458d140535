"""The three kinds of agent."""

from revpref.agents.base import Agent
from revpref.agents.buyer import Buyer
from revpref.agents.contract import ContractAgent
from revpref.agents.market import Market
from revpref.agents.routing import RoutingAgent

__all__ = ["Agent", "Buyer", "ContractAgent", "Market", "RoutingAgent"]
