"""Frozen records and plain functions: stationary distribution, reversal, causal states, measures."""
