# A client sees how projects turn out, but not how hard the contractor tried. Pay cannot be negative.
format: 1
title: How near does a client come to the best contract for hidden actions?
seed: 5

agents:
  contractor:
    type: contract
    goods: [failure, fair, success]
    menu:                          # an action per row: what it costs, and its chances of the outcomes
      costs: [0, 0.2, 0.6, 1.4]
      options:
        - [0.8, 0.15, 0.05]
        - [0.5, 0.4, 0.1]
        - [0.3, 0.3, 0.4]
        - [0.1, 0.3, 0.6]
      scale: 0.05                  # logit noise in the choice of action; at 0 the best is always taken

principals:                        # regret is measured from the best contract within these limits
  learning:
    type: optimizing
    agent: contractor
    learner: surplus
    rewards: [0, 4, 10]
    low: 0
    high: 6
  guessing: {type: random, agent: contractor, rewards: [0, 4, 10], low: 0, high: 6}

learners:
  surplus: {type: surplus}

rounds: 40
replications: 3
score: {after: [15, 40], test_size: 200}
