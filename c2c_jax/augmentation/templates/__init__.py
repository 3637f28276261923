"""The Cluster2Cluster candidate source: pairing, training and template generation."""
