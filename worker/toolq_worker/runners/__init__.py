"""The two places where a tool can run, behind one interface."""
