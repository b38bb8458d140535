"""Stores' sales: the ``Demand`` learner, and its twins with their covariates and intervals."""

from revpref.support.subjects import Subject

SUBJECT = Subject(
    codecs={"retail": "twin:CODECS", "segments": "segmented:CODECS"},
    learning={"buyer": "learning:SalesLearning"},
    outlooks={"demand": "outlook:DemandOutlook"},
)
