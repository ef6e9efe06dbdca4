"""The endpoints. Each translates a request into a call of the orchestrator, and decides nothing."""
