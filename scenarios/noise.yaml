# Each recorded quantity is off by 30%. Smooth takes the choices to be exact, so more rounds do not help it,
# and it says so. Surplus estimates the mean choice, so its error keeps falling.
format: 1
title: Do more rounds help when choices are noisy?
seed: 14

agents:
  shopper:
    type: buyer
    goods: [coffee, tea]
    value: {type: log, weights: [6, 4]}
    max_quantity: 10
    noise: 0.3

principals:
  store: {type: random, agent: shopper, low: 1, high: 3}

learners:
  smooth: {type: smooth}
  surplus: {type: surplus}

rounds: 2000
replications: 3
score: {after: [30, 250, 2000], test_size: 200}
