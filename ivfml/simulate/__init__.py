"""Simulated clinics with known truth."""
