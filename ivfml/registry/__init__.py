"""MLflow and the promotion record."""
