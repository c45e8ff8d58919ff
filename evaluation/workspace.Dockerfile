# An image that already holds one commit, for cases on a repository too large to send to every pod.
#   git clone REPOSITORY build/workspace && git -C build/workspace checkout COMMIT
#   docker build -f evaluation/workspace.Dockerfile -t REPOSITORY:COMMIT build
# The clone's .git goes in too, so keep credentials out of its remote's address.
ARG RUNNER=testyard-runner

FROM ${RUNNER}
COPY --chown=10001 workspace /workspace
