"""Text, LaTeX, HTML, diagrams and plots, each from one description."""
