"""Diagnosis by rules, with no model."""
