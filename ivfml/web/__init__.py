"""Pages and the prediction API."""
