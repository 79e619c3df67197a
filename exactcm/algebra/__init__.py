"""Exact fields, linear algebra, graphs and C-finite sequences. Knows no probability."""
