"""A batch's way from submission to cleaning.

`batches.submit` stores a batch. `dispatch` gives it an Airflow run, which calls `advance` until it is
finished. Without Airflow the worker's `duties` or `testyard run` call it. `advance` takes the batch's
`lease` and does the steps that are due. Each step has its file in `steps/`:

    build      waits for the batch's build, then asks for machines
    admit      waits until the pool grants them
    acquire    claims the machines and checks their health
    launch     delivers the code, starts the servers and then the tests
    watch      waits for the tests, and reruns those that failed
    collect    copies logs and artifacts to the archive
    triage     reads the reports, decides the `outcome` and groups the failures
    diagnose   keeps the machines as they failed while the agent looks
    settle     ends the batch, and preserves or releases its machines
    clean      makes released machines fit for the next batch

The steps share `machines` (jobs on the batch's machines), `requested_tests`, `archiving` and `ending`.
`step_errors` handles a step that raises, and `deadlines` warns of plans that will be late.
"""
