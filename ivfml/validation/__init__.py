"""Splits and validation statistics."""
