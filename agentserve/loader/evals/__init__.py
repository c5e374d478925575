"""Loads the cases in a project's `evals/` folder."""
