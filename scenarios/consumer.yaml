# A household spends a budget that changes from round to round. It buys the necessities first, so the mix of
# goods changes with income. Afriat's planes pass through every choice, and Utility smooths over the noise.
format: 1
title: How well can a household's demand be learned from its budgets?
seed: 7
agents:
  household:
    type: consumer
    goods: [food, heating, outings]
    utility: {type: stone_geary, exponents: [0.2, 0.3, 0.5], subsistence: [2, 1, 0]}
    budget: [12, 30]
principals:
  shop: {type: random, agent: household, low: 1, high: 3}
learners:
  planes: {type: afriat, watches: shop}
  smooth: {type: utility, watches: shop}
rounds: 100
replications: 4
vary:
  agents.household.noise: [0, 0.1]
score: {after: [6, 12, 25, 50, 100], test_size: 100}
