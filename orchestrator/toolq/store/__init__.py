"""All that knows Redis: its keys, its scripts, the Celery envelope and the connections."""
