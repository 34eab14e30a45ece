"""The HTTP API: a file for each resource. The use cases are in `service`."""
