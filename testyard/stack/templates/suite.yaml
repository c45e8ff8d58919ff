# Try it with:  testyard run suites/tests.yaml
name: @{name}
# owner: storage-team     # who hears when a diagnosis needs a person

@{source}
command: @{command}
@{results}
timeout: 30m

pool: local
# labels: [ssd]           # only machines that have all of these
# cpus: 8

# setup: ./scripts/start-database.sh
# teardown: ./scripts/stop-database.sh   # runs at cleaning, so the failed state lasts until release
# on_timeout: for pid in $TESTYARD_PIDS; do pstack $pid; done
# logs: [/var/log/mydb/*.log]            # searched for evidence
# artifacts: [core.*]

# env: {LOG_LEVEL: debug}
# secrets: {API_KEY: "env:STAGING_API_KEY"}
# matrix: {ENGINE: [row, column]}        # a batch for each value, with $ENGINE set
# shards: 4                              # balanced by past durations
# reruns: 1                              # rerun failed tests, to tell flaky from broken
# preserve: on_failure                   # keep the machines as they failed, until noon of the next working day
