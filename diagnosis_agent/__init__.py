"""Log evidence and the bounded agent. It knows no database and no Airflow."""
