"""Files that define jobs: Tickwell's own, crontabs and Kubernetes manifests."""
