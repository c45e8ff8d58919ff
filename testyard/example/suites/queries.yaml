name: queries
owner: query-team
repository: ..
command: python -m pytest tests/queries --junitxml=report.xml
reports: [report.xml]
reruns: 1
timeout: 5m
