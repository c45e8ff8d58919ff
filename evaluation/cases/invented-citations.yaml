labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: What keeps the model from backing a verdict with log lines that do not exist?
ground_truth:
  core_regions:
    - {path: diagnosis_agent/diagnose/toolbox.py, start: 56, end: 71}
    - {path: diagnosis_agent/diagnose/toolbox.py, start: 74, end: 85}
    - {path: diagnosis_agent/diagnose/logs.py, start: 70, end: 79}
  optional_regions:
    - {path: diagnosis_agent/diagnose/toolbox.py, start: 51, end: 53}
    - {path: diagnosis_agent/diagnose/logs.py, start: 61, end: 68}
rubrics:
  - requirement: Checking
    weight: 2
    children:
      - requirement: Each citation's file and range of lines is checked against the real log
        weight: 2
      - requirement: Blank lines and very wide ranges are refused
  - requirement: Consequences
    weight: 3
    children:
      - requirement: A report with a false citation is sent back to the model once
      - requirement: A verdict that is left with no true citation becomes inconclusive
        weight: 2
