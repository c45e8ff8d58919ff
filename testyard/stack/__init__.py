"""Everything on one host: `testyard init`, `up`, `demo` and `doctor`."""
