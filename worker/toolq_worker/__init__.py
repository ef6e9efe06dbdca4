"""What a pod runs: a Celery worker, with an event loop and processes for its tools."""
