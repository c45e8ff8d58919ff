# The image of an agent's pod. From the repository's root:
#   docker build -f docker/runner.Dockerfile -t testyard-runner .
# BASE is any Debian image with Python 3.14. For code tasks, choose one with the project's toolchain.
# PACKAGES are more Debian packages, such as chromium-headless-shell for the browser of code tasks.
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS dependencies
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --quiet --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN UV_PROJECT_ENVIRONMENT=/opt/agent SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    /opt/uv/bin/uv sync --quiet --frozen --no-cache --only-group agent --no-python-downloads --compile-bytecode

FROM ${BASE}
RUN apt-get update -qq \
    && apt-get install -qq --no-install-recommends bubblewrap git ripgrep >/dev/null \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home agent
ARG PACKAGES=""
RUN [ -z "$PACKAGES" ] || { apt-get update -qq \
    && apt-get install -qq --no-install-recommends $PACKAGES >/dev/null \
    && rm -rf /var/lib/apt/lists/*; }
COPY --from=dependencies /opt/agent /opt/agent
COPY testyard_base /opt/testyard/testyard_base
COPY failure_analysis /opt/testyard/failure_analysis
COPY diagnosis_agent /opt/testyard/diagnosis_agent
RUN echo /opt/testyard >"$(/opt/agent/bin/python -c 'import site; print(site.getsitepackages()[0])')/testyard.pth" \
    && chmod -R a+rX /opt/testyard \
    && /opt/agent/bin/python -m compileall -q /opt/testyard
USER 10001
ENTRYPOINT ["/opt/agent/bin/python", "-m", "diagnosis_agent.pod"]
