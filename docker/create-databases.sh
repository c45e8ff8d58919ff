#!/bin/sh
# Makes the databases `testyard` and `airflow`, each with a user of that name. Arguments go to `mysql`.
# The passwords stand in URLs too, so they must be letters and digits.
set -eu
create() {
  case $2 in "" | *[!0-9A-Za-z]*) echo "the password of $1 must be letters and digits" >&2; exit 1 ;; esac
  echo "CREATE DATABASE $1 CHARACTER SET utf8mb4; CREATE USER $1 IDENTIFIED BY '$2'; GRANT ALL ON $1.* TO $1;"
}
statements=$(create testyard "$STORE_PASSWORD" && create airflow "$AIRFLOW_DATABASE_PASSWORD")
echo "$statements" | MYSQL_PWD=$MYSQL_ROOT_PASSWORD mysql --user=root "$@"
