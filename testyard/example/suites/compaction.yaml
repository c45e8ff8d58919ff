name: compaction
owner: storage-team
repository: ..
command: exec python -m pytest -sv tests/compaction --junitxml=report.xml
reports: [report.xml]
timeout: 15s
on_timeout: kill -USR1 $TESTYARD_PIDS; sleep 1  # tests/conftest.py prints every thread's stack
preserve: on_failure
