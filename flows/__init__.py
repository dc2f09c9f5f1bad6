"""Prefect flows: order, fan-out and schedule."""
