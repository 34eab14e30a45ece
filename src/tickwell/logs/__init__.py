"""The output of containers and commands, in a folder or in S3."""
