"""The summaries by which clinics teach each other, in one workspace and between workspaces."""
