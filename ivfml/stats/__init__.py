"""Estimators on plain tables."""
