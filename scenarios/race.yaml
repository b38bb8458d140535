# A shop's customers differ, and one of them comes in each round. Four rules for setting prices compete.
format: 1
title: Which pricing rule loses least while it learns?
seed: 5

agents:
  town:
    type: population               # one member is drawn in each round
    members: 20                    # each with weights of its own, drawn from the range below
    of: {type: buyer, goods: [coffee, tea], value: {type: log, weights: {low: 4, high: 10}}, max_quantity: 10}

principals:                        # each plays in a world of its own, against the same town
  optimizing: {type: optimizing, learner: fitted, costs: 1, low: 1, high: 6}
  commit: {type: explore_then_commit, explore: 40, costs: 1, low: 1, high: 6}
  bandit: {type: bandit, costs: 1, low: 1, high: 6}
  two_level: {type: two_level, costs: 1, low: 1, high: 6}

learners:
  fitted: {type: surplus, watches: optimizing}

rounds: 400
replications: 3
score: {after: [20, 400], test_size: 100}
