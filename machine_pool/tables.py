"""The pool's tables."""

from sqlalchemy import MetaData

metadata = MetaData()
