"""Times a whole `c2c` command, with an empty compilation cache, and reports its peak memory.

Example: python benchmarks/command.py augment demo:train -o /tmp/out.jsonl --config paper
"""

import os
import resource
import subprocess
import sys
import tempfile

from workload import measure_seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        command = [sys.executable, "-m", "c2c_jax", *sys.argv[1:]]
        elapsed = measure_seconds(lambda: subprocess.run(command, env=environment, check=True))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(f"{elapsed:.0f} s, peak memory {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
