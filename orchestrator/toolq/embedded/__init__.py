"""A private Redis and its workers, for development, scripts and tests."""
