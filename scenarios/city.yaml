# A city counts traffic on half of its streets, with errors. Its planner has a model, whose capacities are rough.
format: 1
title: Can a city with a rough model and few counters set a cordon toll?
seed: 1

agents:
  town:
    type: routing
    network: {type: grid, rows: 3, columns: 4, capacity: 14}
    trips:
      - [r1c1, r3c4, 30]
      - [r3c4, r1c1, 25]
      - [r2c1, r2c4, 25]
      - [r1c4, r3c1, 20]
    counted: 0.5                   # a share of the links, or a list such as ["r1c1->r1c2"]
    noise: 0.05                    # each count is off by about 5%
  model:
    type: plan                     # a real planner's model is a routing agent with its own network file
    of: town
    error: 0.25

principals:
  city:
    type: optimizing
    agent: town
    learner: calibrated
    low: 0
    high: 6
    only:                          # each inner list is a cordon, whose links share one toll
      - ["r1c2->r2c2", "r2c1->r2c2", "r3c2->r2c2"]
      - ["r1c3->r2c3", "r2c4->r2c3", "r3c3->r2c3"]
    explore: 6

learners:
  calibrated: {type: latency, prior: model, spread: 0.25}
  from_counts: {type: latency}     # the same counts, without the planner's model

rounds: 14
replications: 3
score: {after: [6, 14], test_size: 30, epsilon: 0.5}
