"""Signal processing for the source `recordings`: file readers, and two ways to obtain repeats."""
