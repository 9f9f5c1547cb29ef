"""Gross errors in one target: their detection, and the predictions near them."""
