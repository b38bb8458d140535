"""The kinds of agent."""

from revpref.agents.base import Agent, goods_of, model_of
from revpref.agents.buyer import Buyer
from revpref.agents.contract import ContractAgent
from revpref.agents.market import Market
from revpref.agents.routing import RoutingAgent

__all__ = ["Agent", "Buyer", "ContractAgent", "Market", "RoutingAgent", "goods_of", "model_of"]
