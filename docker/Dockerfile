# The control plane and Airflow. From the repository's root:
#   docker build -f docker/Dockerfile --target control-plane -t testyard .
#   docker build -f docker/Dockerfile --target airflow -t testyard-airflow .
# BASE is any Debian image with Python 3.14.
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS uv
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --quiet --no-cache-dir uv
WORKDIR /source

# Only this list reaches the slow layer, which so outlasts changes to the rest of the two files.
FROM uv AS locked
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv export --quiet --frozen --no-cache --all-extras --no-dev --no-emit-project \
    --no-header --no-annotate --output-file requirements.txt

FROM ${BASE} AS system
RUN apt-get update -qq \
    && apt-get install -qq --no-install-recommends ca-certificates catatonit git libmariadb3 openssh-client >/dev/null \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home testyard \
    && install -d -o testyard -g testyard -m 700 /var/lib/testyard

FROM system AS dependencies
COPY --from=locked /source/requirements.txt /opt/
# mysqlclient is compiled. A base with Debian's own Python lacks its headers.
RUN --mount=from=uv,source=/opt/uv/bin/uv,target=/usr/local/bin/uv \
    compilers="gcc libc6-dev libmariadb-dev pkg-config $(test -x /usr/local/bin/python3 || echo python3-dev)" \
    && apt-get update -qq && apt-get install -qq --no-install-recommends $compilers >/dev/null \
    && python3 -m venv --without-pip /opt/testyard \
    && SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt uv pip install --quiet --no-cache --no-deps --require-hashes \
        --compile-bytecode --python /opt/testyard/bin/python --requirements /opt/requirements.txt \
    && apt-get purge -qq --auto-remove $compilers >/dev/null \
    && rm -rf /var/lib/apt/lists/*

FROM uv AS wheel
COPY . .
RUN chmod -R a+rX . && python3 -m venv --without-pip /opt/testyard \
    && SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt /opt/uv/bin/uv pip install --quiet --no-cache --no-deps \
        --compile-bytecode --python /opt/testyard/bin/python . \
    && ln -s /opt/testyard/lib/python*/site-packages/testyard_dags /opt/testyard/dags

# A change to the source rebuilds only the stage above and those below.
FROM dependencies AS product
COPY --from=wheel /opt/testyard /opt/testyard
# The local pool is off: its machines would be one container's processes, which no other could watch or clean.
ENV PATH=/opt/testyard/bin:$PATH \
    TESTYARD_HOME=/var/lib/testyard \
    TESTYARD_CONFIG=/etc/testyard/config/testyard.yaml \
    TESTYARD_POOLS__LOCAL__MACHINES=0
USER 10001

FROM product AS airflow
COPY --chmod=755 docker/airflow /opt/airflow
ENV AIRFLOW_HOME=/tmp/airflow AIRFLOW_CONFIG=/opt/airflow/airflow.cfg
ENTRYPOINT ["catatonit", "--", "/opt/airflow/entrypoint"]

FROM product AS control-plane
ENTRYPOINT ["catatonit", "--", "testyard"]
