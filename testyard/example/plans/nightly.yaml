# The demo triggers this at once. A real plan would add, say:  schedule: "0 2 * * *"
name: nightly
suites: [unit, replication, queries, storage, compaction@{native}]
