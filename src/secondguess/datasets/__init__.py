"""Data sources, simulators, table readers, and the train/test splits of their observations."""
