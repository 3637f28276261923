"""Built-in recipes, installed as `c2c_jax.configs`. See docs/configuration.md."""
