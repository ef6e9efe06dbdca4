"""The catalog as a Model Context Protocol server."""
