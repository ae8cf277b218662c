"""Dataset integrity checks and sharding."""
