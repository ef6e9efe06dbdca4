"""The orchestrator over HTTP, for backends in any language."""
