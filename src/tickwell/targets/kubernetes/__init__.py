"""Container jobs on Kubernetes: a Pod for each attempt."""
