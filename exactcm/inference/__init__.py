"""Rival states, the prediction frontier, and machines from word probabilities or from data."""
