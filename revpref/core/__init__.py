"""The one picture: agents, what is seen of them, general learners, principals and the loop of rounds."""

from revpref.support.subjects import Subject

SUBJECT = Subject(kinds={"buyer": "agents.quasilinear:BUYER", "contract": "agents.quasilinear:CONTRACT"})
