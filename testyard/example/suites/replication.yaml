name: replication
owner: cluster-team
repository: ..
build:
  command: mkdir -p dist && cp -r pantry dist/ && python -m zipapp dist -m pantry.server:main -o server.pyz
  outputs: [server.pyz]
  timeout: 2m
env:
  PORTS: "@{ports}"  # one for each replica, since the demo's machines share one host
roles:
  replica:
    count: 2
    command: exec python server.pyz
    ready: test -e listening
  client:
    command: python -m pytest tests/replication --junitxml=report.xml
reports: [report.xml]
timeout: 5m
