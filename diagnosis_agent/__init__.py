"""The model client, the bounded agent's loop and its profiles. It knows no database and no Airflow."""
