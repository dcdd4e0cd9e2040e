"""What a store is made of: files, names and manifests."""
