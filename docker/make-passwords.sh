#!/bin/sh
# Prints a new installation's passwords and keys, as lines for a .env file.
set -eu
for name in MYSQL_ROOT_PASSWORD STORE_PASSWORD AIRFLOW_DATABASE_PASSWORD AIRFLOW_ADMIN_PASSWORD \
  TESTYARD_AIRFLOW_PASSWORD AIRFLOW_API_SECRET AIRFLOW_JWT_SECRET; do
  echo "$name=$(openssl rand -hex 32)"
done
echo "AIRFLOW_FERNET_KEY=$(openssl rand -base64 32 | tr +/ -_)"
