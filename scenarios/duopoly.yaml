# Two shops each sell one of a town's two drinks. Each sees both prices, and only its own sales.
format: 1
title: Do two learning sellers end at the competitive prices, or do they collude?
seed: 3

agents:
  town:
    type: buyer
    goods: [coffee, tea]           # linear demand, and each drink gains when the other gets dearer
    value: {type: quadratic, matrix: [[1, 0.5], [0.5, 1]], linear: [9, 8]}
    noise: 0.03

principals:                        # principals that own goods of one agent share its rounds
  left: {type: optimizing, agent: town, owns: [coffee], learner: fitted, costs: 1, low: 2, high: 6}
  right: {type: optimizing, agent: town, owns: [tea], learner: fitted, costs: 1, low: 2, high: 6}

learners:
  fitted: {type: surplus}

rounds: 200
replications: 3
score: {after: [20, 200], test_size: 200}
