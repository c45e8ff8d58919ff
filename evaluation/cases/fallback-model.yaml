labelled_by: model
held_out: true
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: When is the fallback model asked in place of the main one?
ground_truth:
  core_regions:
    - {path: diagnosis_agent/model.py, start: 97, end: 108}
  optional_regions:
    - {path: diagnosis_agent/model.py, start: 110, end: 124}
    - {path: diagnosis_agent/model.py, start: 151, end: 158}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: The next model is tried when a request to one fails
        weight: 2
      - requirement: The model that answered last is tried first from then on
        weight: 2
  - requirement: Edge cases
    weight: 1
    children:
      - requirement: If every model fails, the error gives each one's failure
