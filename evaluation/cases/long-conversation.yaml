labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: What does the agent do when its conversation no longer fits the model's context?
ground_truth:
  core_regions:
    - {path: diagnosis_agent/history.py, start: 69, end: 83}
    - {path: diagnosis_agent/history.py, start: 89, end: 99}
  optional_regions:
    - {path: diagnosis_agent/history.py, start: 64, end: 67}
    - {path: diagnosis_agent/history.py, start: 85, end: 87}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: Earlier turns are replaced by a summary that the model writes
        weight: 2
      - requirement: Steering messages are kept word for word
  - requirement: Edge cases
    weight: 2
    children:
      - requirement: If the model gives no summary, a digest is made without it
      - requirement: The run ends if the history cannot be made to fit
