"""The gate: evidence and policy give a verdict with reasons."""
