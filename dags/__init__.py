"""The DAG files. They only wire operators together."""
