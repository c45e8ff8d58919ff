labelled_by: model
held_out: true
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: Could someone with a copy of the database sign in with a service's token?
ground_truth:
  core_regions:
    - {path: testyard/access/tokens.py, start: 41, end: 61}
    - {path: testyard/access/tokens.py, start: 84, end: 89}
    - {path: testyard/access/tokens.py, start: 110, end: 112}
  optional_regions:
    - {path: testyard/access/tokens.py, start: 72, end: 81}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: Only a SHA-256 digest of the token's secret is stored
        weight: 3
      - requirement: A token that is presented is hashed, and looked up by its digest
  - requirement: Edge cases
    weight: 1
    children:
      - requirement: Revoked and expired tokens are refused
