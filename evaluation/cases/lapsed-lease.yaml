labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: What happens to an agent's attempt when the process that supervises it dies?
ground_truth:
  core_regions:
    - {path: testyard/attempts/leases.py, start: 106, end: 120}
    - {path: testyard/attempts/leases.py, start: 123, end: 141}
  optional_regions:
    - {path: testyard/attempts/leases.py, start: 44, end: 45}
    - {path: testyard/attempts/leases.py, start: 62, end: 68}
    - {path: testyard/attempts/duties.py, start: 42, end: 52}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: The reconciler finds running attempts whose lease has lapsed, and ends them as lost
        weight: 2
      - requirement: A lost attempt gets a successor, after a delay that doubles each time
        weight: 2
  - requirement: Edge cases
    weight: 1
    children:
      - requirement: There is no successor once the limit on attempts is reached
      - requirement: An attempt that was asked to stop ends as stopped, and is not tried again
