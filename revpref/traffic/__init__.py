"""Road users: networks and their equilibrium under tolls, calibration to counts, forecasts and the best tolls."""

from revpref.support.subjects import Subject

SUBJECT = Subject(
    kinds={"routing": "agent:ROUTING"},
    codecs={"traffic": "twin:CODECS"},
    learning={"routing": "calibration:CountLearning"},
    trials={"routing": "checks:RoutingTrial"},
    strategies={"routing": "checks:routing_agents"},
    agent_types={"routing": "scenario:routing", "plan": "scenario:plan"},
    subclass_makers={"routing": "scenario:subclass"},
    inner_keys={"network: grid": "scenario:grid"},
    pictures={"network": "scenario:NETWORK"},
)
