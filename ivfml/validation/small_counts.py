"""The name by which the worker knows `without_rare_events`."""

from ivfml.public import without_rare_events as reportable_metrics

__all__ = ["reportable_metrics"]
