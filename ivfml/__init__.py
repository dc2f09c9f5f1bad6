"""Outcome models for fertility networks, kept current and validated."""
