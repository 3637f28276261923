"""Device meshes, sharding, compilation and multi-host coordination."""
