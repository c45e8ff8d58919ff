# Testyard's configuration. Every key is optional, and paths are relative to this file.
# A variable overrides any key: TESTYARD_STORE, or TESTYARD_ARCHIVE__URL for a key in a section.

suites: [suites]   # files or folders
plans: [plans]

pools:
  local:           # working folders on this host: good for a start, and no security boundary
    machines: 4
@{sandbox}  # lab:           # machines reached by SSH; `testyard pool import` reads a longer list from CSV
  #   machines:
  #     - {name: db-1, address: db-1.lab.example.com, labels: [ssd], cpus: 32}
  #     - {name: db-2, address: db-2.lab.example.com, labels: [ssd], cpus: 32}

# store: mysql://testyard@db.example.com/testyard   # by default, SQLite under TESTYARD_HOME

archive:
  # url: s3://test-logs/testyard                    # a folder, or any fsspec location
  retention: 30d

# Without a model, rules diagnose failures. For the agent, export TESTYARD_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY.

# airflow:                                          # your own; by default `testyard up` starts one
#   url: https://airflow.example.com
#   username: testyard
#   password: env:TESTYARD_AIRFLOW_PASSWORD
