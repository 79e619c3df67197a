"""The beliefs of generalised models, and the cones that keep their probabilities from being negative."""
