name: unit
owner: storage-team
repository: ..
command: python -m pytest tests/unit --junitxml=report.xml
reports: [report.xml]
shards: 2
timeout: 5m
