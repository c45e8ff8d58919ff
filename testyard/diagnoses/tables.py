"""What became of each cluster that a batch met, when a model is configured."""

from sqlalchemy import Boolean, Column, Text

from testyard.core.store.schema import Id, table

diagnosis_links = table(
    "diagnosis_links",
    Column("batch_id", Id, primary_key=True),
    Column("cluster_id", Id, primary_key=True),
    Column("task_id", Id),  # no foreign key, whose check would wait for the lock of a task that is ending
    Column("started", Boolean, nullable=False),  # by this batch, whose machines then wait for it
    Column("note", Text, nullable=False),
)
