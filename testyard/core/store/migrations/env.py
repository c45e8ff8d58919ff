"""Alembic's entry point. `testyard.core.store.versions` hands it an open connection."""

from alembic import context

from testyard.core.store.versions import all_metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=all_metadata(), render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
