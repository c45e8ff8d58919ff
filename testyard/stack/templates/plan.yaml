# `testyard up` gives this plan a DAG in Airflow, named plan_nightly.
name: nightly
schedule: "0 2 * * *"     # minute, hour, day of month, month, day of week
timezone: UTC
suites: [@{name}]
# branches: [main, release-1.0]
# deadline: 6h            # maintainers hear at once when a run will take longer
