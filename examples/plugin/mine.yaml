title: My method on my data set
seeds: 2

datasets:
  spring: {source: spring.py, conditions: 200}

methods:
  neighbours: {method: neighbours.py, neighbours: 15}
  gp:

figures: [differences, fits]
