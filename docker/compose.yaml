# Testyard on one host, with MySQL. See docs/guides/deployment.md.
name: testyard

x-environment: &environment
  TESTYARD_STORE: mysql://testyard:${STORE_PASSWORD:?run make-passwords.sh}@mysql/testyard
  TESTYARD_AIRFLOW__URL: http://airflow-api:8080
  TESTYARD_AIRFLOW__PUBLIC_URL: ${AIRFLOW_URL:-http://127.0.0.1:8080}
  TESTYARD_AIRFLOW_PASSWORD: ${TESTYARD_AIRFLOW_PASSWORD:?run make-passwords.sh}

x-airflow-environment: &airflow-environment
  <<: *environment
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: mysql://airflow:${AIRFLOW_DATABASE_PASSWORD:?run make-passwords.sh}@mysql/airflow
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
  AIRFLOW__CORE__MP_START_METHOD: fork
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run make-passwords.sh}
  AIRFLOW__API__BASE_URL: ${AIRFLOW_URL:-http://127.0.0.1:8080}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?run make-passwords.sh}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make-passwords.sh}

x-container: &container
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [{path: secrets.env, required: false}]
  volumes:
    - home:/var/lib/testyard
    - /tmp
    - {type: bind, source: "${TESTYARD_SITE:?name the folder that holds testyard.yaml}", target: /etc/testyard/config, read_only: true}
  depends_on:
    migrate: {condition: service_completed_successfully}

x-control-plane: &control-plane
  <<: *container
  build: {context: .., dockerfile: docker/Dockerfile, target: control-plane}
  environment: *environment

x-airflow: &airflow
  <<: *container
  build: {context: .., dockerfile: docker/Dockerfile, target: airflow}
  environment: *airflow-environment
  depends_on:
    migrate: {condition: service_completed_successfully}
    airflow-migrate: {condition: service_completed_successfully}

x-once: &once
  restart: "no"
  depends_on:
    mysql: {condition: service_healthy}

services:
  mysql:
    image: mysql:8.4
    restart: unless-stopped
    command: [--max-connections=500]
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_ROOT_PASSWORD:?run make-passwords.sh}
      STORE_PASSWORD: ${STORE_PASSWORD}
      AIRFLOW_DATABASE_PASSWORD: ${AIRFLOW_DATABASE_PASSWORD}
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - mysql:/var/lib/mysql
      - ./create-databases.sh:/docker-entrypoint-initdb.d/create-databases.sh:ro
    healthcheck:
      # Over TCP, which stays closed until the databases have been made.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 5s
      start_period: 3m

  migrate:
    <<: [*once, *control-plane]
    command: [migrate]

  api:
    <<: *control-plane
    command: [api, --host, 0.0.0.0, --port, "8470"]
    ports: ["127.0.0.1:8470:8470"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]

  workbench:
    <<: *control-plane
    command: [workbench, --host, 0.0.0.0, --port, "8501"]
    ports: ["127.0.0.1:8501:8501"]

  worker:
    <<: *control-plane
    command: [worker, --heartbeat, /tmp/heartbeat]
    healthcheck:
      test: find /tmp/heartbeat -mmin -1 | grep -q .

  airflow-migrate:
    <<: [*once, *airflow]
    command: [db, migrate]

  airflow-api:
    <<: *airflow
    command: [api-server]
    environment:
      <<: *airflow-environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run make-passwords.sh}
    ports: ["127.0.0.1:8080:8080"]

  airflow-scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]

  airflow-triggerer:
    <<: *airflow
    command: [triggerer, --skip-serve-logs]

  airflow-dag-processor:
    <<: *airflow
    command: [dag-processor]

volumes:
  home:
  mysql:
