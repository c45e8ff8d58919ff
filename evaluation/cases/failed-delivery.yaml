labelled_by: model
repository: ../..
commit: 976bf5e9fd965cab43b62b431e98897dda556ffc
language: python
question: When a notification cannot be delivered, how is it retried, and when do we give up?
ground_truth:
  core_regions:
    - {path: testyard/outbox/claims.py, start: 49, end: 69}
    - {path: testyard/outbox/claims.py, start: 83, end: 85}
  optional_regions:
    - {path: testyard/outbox/claims.py, start: 18, end: 19}
    - {path: testyard/outbox/claims.py, start: 93, end: 105}
rubrics:
  - requirement: Mechanism
    weight: 3
    children:
      - requirement: The pause before an event's next try doubles, up to a limit
        weight: 2
      - requirement: An event is dead once its tries are used up, or at once if it is undeliverable
        weight: 2
  - requirement: Edge cases
    weight: 1
    children:
      - requirement: The whole destination rests after a failure, and not only the event
      - requirement: A wait that the receiver asks for is honoured
