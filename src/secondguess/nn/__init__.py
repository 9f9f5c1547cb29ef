"""Batched neural networks: their training loop, likelihoods and approximate posteriors.

A *member* is one network. An *ensemble* is the members of one problem. A *stack* is any members of
equal shape whose weights share a leading tensor axis, so that one kernel call serves them all.
"""
