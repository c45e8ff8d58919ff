pools:
  local:
    machines: 4
    health: sh "@{lab}/health.sh"
batches:
  poll: 1s
