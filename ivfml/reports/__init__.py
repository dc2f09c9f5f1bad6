"""Self-contained HTML and CSV reports."""
