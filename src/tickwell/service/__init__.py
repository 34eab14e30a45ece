"""The use cases that the API and the console share, each with its permission check."""
