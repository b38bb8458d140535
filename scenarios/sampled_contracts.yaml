# A client never sees a contractor's effort. It sees only which one of four outcomes came about in each round.
format: 1
title: Can a client find a good contract from outcomes alone?
seed: 8

agents:
  contractor:
    type: contract
    products: [design, build]      # outcomes: nothing, design, build, design+build
    cost: {type: quadratic, matrix: [2, 4, 5, 8], linear: [0, 0.3, 0.4, 1]}
    outcomes: sampled              # one outcome is drawn from the chances that the contractor chose

principals:
  client: {type: optimizing, learner: fitted, rewards: [0, 3, 4, 8], low: 0, high: 5, explore: 40}
  blind: {type: random, rewards: [0, 3, 4, 8], low: 0, high: 5}

learners:
  fitted: {type: surplus}

rounds: 400
replications: 4
score: {after: [60, 400], test_size: 200}
