"""Choices among a few options: agents with a menu, the ``Logit`` learner and its twins, and the best contract."""

from revpref.support.subjects import Subject

SUBJECT = Subject(
    codecs={"menus": "agents:CODECS", "logit": "twin:CODECS"},
    learning={"picks": "learning:PickLearning"},
    outlooks={"logit": "outlook:LogitOutlook"},
    from_menu={"buyer": "agents:buyer", "contract": "agents:contractor"},
    strategies={"menu": "checks:menu_agents"},
)
