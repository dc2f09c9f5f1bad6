"""Prefect flows: order, fan-out and schedule."""

from ivfml.offline import go_offline

go_offline()
