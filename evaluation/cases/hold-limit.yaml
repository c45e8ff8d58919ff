labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: How long may someone keep a failed batch's machines without delaying a batch that was promised a start?
ground_truth:
  core_regions:
    - {path: machine_pool/admission/holds.py, start: 18, end: 30}
  optional_regions:
    - {path: machine_pool/admission/holds.py, start: 11, end: 15}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: Admission is run again as if the machines were held for ever, to see which promise would be lost
        weight: 2
      - requirement: The hold must end by the promised start of the first request that would be lost
        weight: 2
  - requirement: Edge cases
    weight: 1
    children:
      - requirement: There is no limit when no promise needs the machines
