"""What a backend calls: the orchestrators and their runs."""
