"""`python -m c2c_jax` is the `c2c` command."""

from c2c_jax.cli import main

raise SystemExit(main())
