labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: Could a small suite file that is full of nested aliases use up the server's memory?
ground_truth:
  core_regions:
    - {path: testyard/yaml_files.py, start: 35, end: 54}
    - {path: testyard/yaml_files.py, start: 71, end: 85}
  optional_regions:
    - {path: testyard/yaml_files.py, start: 14, end: 16}
    - {path: testyard/yaml_files.py, start: 88, end: 93}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: Values are counted from the parser's events, as if aliases were expanded, before anything is built
        weight: 3
      - requirement: The file's size and depth of nesting are limited too
  - requirement: Outcome
    weight: 1
    children:
      - requirement: A file past a limit is refused with an error that names it
