"""Everything that differs between model providers. pydantic-ai speaks their protocols."""
