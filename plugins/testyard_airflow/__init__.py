"""Operators, triggers and links that run Testyard's work in Airflow."""
