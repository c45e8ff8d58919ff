name: storage
owner: storage-team
repository: ..
env:
  LAB: "@{lab}"
setup: sh "$LAB/mount.sh"
command: python -m pytest tests/storage --junitxml=report.xml
reports: [report.xml]
timeout: 5m
