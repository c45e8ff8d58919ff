pools:
  local:
    machines: 5
    health: sh "@{lab}/health.sh"
batches:
  poll: 1s
