"""Tools, calls, results and events: plain data, with no I/O."""
