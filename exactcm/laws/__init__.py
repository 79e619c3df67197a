"""Renewal and semi-Markov processes, from formulas for the laws of their intervals."""
