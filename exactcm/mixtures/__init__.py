"""One of several ergodic processes, chosen once."""
