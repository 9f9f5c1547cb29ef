# Runs once this folder is installed as a package.
seeds: 1
datasets: [spring]
methods: [neighbours]
figures: [fits]
