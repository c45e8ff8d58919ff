pools:
  local:
    machines: 5
    holds: {share: 0.2}  # one machine, which leaves enough for the three-machine suite
    health: sh "@{lab}/health.sh"
batches:
  poll: 1s
