"""A git and DVC repository of exports and settings."""
