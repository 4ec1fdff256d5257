"""What a change will break or destroy, from two manifests."""
