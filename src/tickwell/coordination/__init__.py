"""How schedulers learn of each other, so that they can divide the buckets."""
