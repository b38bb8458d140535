"""The kinds of agent."""

from revpref.agents.base import Agent, goods_of, model_of
from revpref.agents.buyer import Buyer
from revpref.agents.consumer import Consumer
from revpref.agents.contract import ContractAgent
from revpref.agents.drifting import Drifting
from revpref.agents.market import Market
from revpref.agents.population import Population
from revpref.agents.routing import RoutingAgent

__all__ = [
    "Agent",
    "Buyer",
    "Consumer",
    "ContractAgent",
    "Drifting",
    "Market",
    "Population",
    "RoutingAgent",
    "goods_of",
    "model_of",
]
