"""What a run does: an HTTP callback, a container or a command."""
