"""Adapters that make the catalog the tools of an agent framework or of an MCP client."""
