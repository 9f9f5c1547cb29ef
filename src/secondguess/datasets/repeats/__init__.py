"""Decide which rows are repeats of one condition, and test whether the repeats are independent.

`grouping` assigns rows to conditions. `duplicates` finds pasted measurements, with `recurrences`.
`diagnostics` explains missing repeats, and `drift` tests for drift and for offsets between batches.
"""
