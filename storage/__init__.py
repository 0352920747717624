"""The append-only store, its Merkle tree and its tiles. Nothing here is public."""
