"""Watches a running script, for `keel run --monitor` and `--report`."""
