"""What happens beside the tool, on its event loop or in its process. It never talks to Redis."""
