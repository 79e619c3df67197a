"""Sums and series of -x log x, read as formula, enclosure or numpy function. Knows no machines."""
