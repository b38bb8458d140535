# The baseline of Calvano, Calzolari, Denicolo and Pastorello, "Artificial Intelligence, Algorithmic Pricing, and
# Collusion" (2020). Two sellers learn by trial and error, and never communicate.
format: 1
title: Do two Q-learners learn to keep prices high, and to punish each other for a cut?

agents:
  town:
    type: buyer                    # logit demand; a round records the shares of a large market
    menu: {values: {a: 2, b: 2}, scale: 0.25, outcomes: mean}

principals:                        # 15 prices, from just below the Nash price of 1.4729 to just above the joint 1.9250
  left: &seller
    type: q_learning
    owns: [a]
    costs: 1
    low: 1.4277
    high: 1.9702
    levels: 15
    rate: 0.15
    discount: 0.95
    decay: 4.0e-6
  right: {<<: *seller, owns: [b]}

rounds: 10000000                   # at most; a run takes about two million
settle: 100000                     # stop once neither policy has changed for this long
keep: {every: 10000}               # the rounds that go into the tables
deviation: {by: left}              # then force one undercut, and watch
replications: 100
