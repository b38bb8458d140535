"""Consumers, who spend a budget: their families of utility, tests of rationality, learners and answers."""

from revpref.support.subjects import Subject

SUBJECT = Subject(
    kinds={"consumer": "agent:CONSUMER"},
    codecs={"consumers": "agent:CODECS", "consumer twins": "twin:CODECS"},
    learning={"consumer": "learning:BudgetLearning"},
    outlooks={"consumer": "outlook:BudgetOutlook"},
    trials={"consumer": "checks:BudgetTrial"},
    strategies={"consumer": "checks:consumers"},
    agent_types={"consumer": "agent:described"},
)
