"""From a checked export to a validated model and its report."""
