# A city counts traffic on three streets, with errors. Its planner has a model, whose capacities are rough.
format: 1
title: Can a city with a rough model and few counters set a cordon toll?
seed: 1

agents:
  town:
    type: routing
    network:                       # a ring road, and narrow streets through the centre
      - {from: west, to: north, free_flow_time: 10, capacity: 30}
      - {from: north, to: east, free_flow_time: 11, capacity: 30}
      - {from: west, to: south, free_flow_time: 12, capacity: 35}
      - {from: south, to: east, free_flow_time: 10, capacity: 25}
      - {from: west, to: centre, free_flow_time: 4, capacity: 14}
      - {from: centre, to: east, free_flow_time: 4, capacity: 12}
      - {from: north, to: centre, free_flow_time: 3, capacity: 10}
      - {from: centre, to: south, free_flow_time: 3, capacity: 10}
    trips:
      - [west, east, 60]
      - [north, south, 12]
      - [north, east, 15]
    positions: {west: [-1, 0], north: [0, 1], east: [1, 0], south: [0, -1], centre: [0, 0]}
    counted: ["west->centre", "centre->east", "west->north"]    # or a share of the links, such as 0.5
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
    high: 15
    only:                          # an inner list is a cordon, whose links share one toll
      - ["west->centre", "north->centre"]
    explore: 6

learners:
  calibrated: {type: latency, prior: model, spread: 0.25}
  from_counts: {type: latency}     # the same counts, without the planner's model

rounds: 14
replications: 3
score: {after: [6, 14], test_size: 30, epsilon: 0.5}
