"""Simulated experiments that write raw recordings, one module for each.

`secondguess.datasets.base.Simulator` documents what a module defines.
"""
