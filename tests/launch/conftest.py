"""Fixtures that run launch/tpu.sh with fakes of gcloud and the workers' Python, uv and c2c."""

import marshal
import os
import py_compile
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from timeouts import HANG_TIMEOUT_SECONDS

TEST_DIRECTORY = Path(__file__).parent
# PATH holds nothing else, so the real gcloud, pip and c2c cannot be reached.
TOOLS = """awk bash cat cmp cp date dirname env find flock git grep gzip head mkdir mktemp mv rm sed
setsid sleep sort tail tar touch tr true wc xargs"""
FAKE_COMMANDS = {
    "gcloud": f'exec "{sys.executable}" -IS "$0.pyc" "$@"',
    "ssh-add": 'cat "$CLOUD/agent-keys"',
    "ssh-keygen": 'echo "3072 SHA256:$(<"$2") me@laptop (RSA)"',
    "python3": 'mkdir -p uv/bin; cp "${0%/*}/new-uv" uv/bin/uv',
    "new-uv": """mkdir -p venv/bin
        for tool in python pip c2c; do cp "$(type -P "new-$tool")" "venv/bin/$tool"; done""",
    "new-pip": "exit 1",
    "new-python": """case $* in
        *version_info*) ;;
        '-m pip'*) echo "$*" >> "$CLOUD/installed" ;;
        *'import jax'*) [[ $JAX_PLATFORMS == tpu && ! -e $CLOUD/no-tpu ]] ;;
        *) exec bash "$@" ;;
        esac""",
    "new-c2c": 'echo "${HOSTNAME##*-}" >> "$CLOUD/runs"; source "$CLOUD/c2c"',
}


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the worker script needs Linux")
    directory = tmp_path_factory.mktemp("bin")
    for tool in TOOLS.split():
        (directory / tool).symlink_to(shutil.which(tool))
    for name, body in FAKE_COMMANDS.items():
        (directory / name).write_text(f"#!{directory}/bash\n{body}\n")
        (directory / name).chmod(0o755)
    py_compile.compile(str(TEST_DIRECTORY / "gcloud.py"), str(directory / "gcloud.pyc"))
    return directory


class FakeCloud:
    def __init__(self, root, bin_directory):
        self.directory, self.checkout = root / "cloud", root / "check out"
        self.cwd, self.tmp = root / "my data" / "here", root / "tmp"
        for directory in (self.directory, self.cwd, self.tmp):
            directory.mkdir(parents=True)
        shutil.copytree(TEST_DIRECTORY.parents[1] / "launch", self.checkout / "launch")
        shutil.copy(TEST_DIRECTORY.parents[1] / ".gitignore", self.checkout)
        self.env = {
            "PATH": str(bin_directory),
            "CLOUD": self.directory,
            "HOME": root,
            "TMPDIR": self.tmp,
        }
        self.env["C2C_TPU_POLL_SECONDS"] = "0.005"
        self.run_git("init", "--quiet")
        self.save_state({"tpu-vm": {}, "queued-resources": {}, "faults": {}, "calls": []})

    def run_git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.checkout, env=self.env, check=True)

    def save_state(self, state):
        (self.directory / "state").write_bytes(marshal.dumps(state))

    @property
    def state(self):
        return marshal.loads((self.directory / "state").read_bytes())

    @property
    def resource_names(self):
        return [*self.state["tpu-vm"], *self.state["queued-resources"]]

    @property
    def executed_workers(self):
        return sorted((self.directory / "runs").read_text().split())

    def get_calls(self, verb):
        return [call for call in self.state["calls"] if call[1] == verb]

    def start_script(self, options="", command=("c2c", "train"), script_body=":", faults=None):
        (self.directory / "c2c").write_text(script_body)
        self.save_state(self.state | {"faults": faults or {}})
        script = ["bash", self.checkout / "launch/tpu.sh", "--zone", "z", "--type=v6e-4"]
        # A test run started in the background, or under nohup, would pass on ignored signals.
        script = ["env", "--default-signal=INT,HUP", *script]
        return subprocess.Popen(
            [*script, "--name", "mine", *options.split(), *command],
            cwd=self.cwd,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def wait_for_exit(self, process):
        try:
            self.stdout, self.stderr = process.communicate(timeout=HANG_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        print(self.stderr)
        assert not list(self.tmp.iterdir())
        return process.returncode

    def run_script(self, *args, **kwargs):
        return self.wait_for_exit(self.start_script(*args, **kwargs))

    def send_signal(self, process, signal_number):
        deadline = time.monotonic() + HANG_TIMEOUT_SECONDS
        while not (self.directory / "waiting").exists():
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.02)
        # A terminal signals the whole group, and kill only the script.
        (os.kill if signal_number == signal.SIGTERM else os.killpg)(process.pid, signal_number)
        return self.wait_for_exit(process)


@pytest.fixture
def cloud(tmp_path, bin_directory):
    return FakeCloud(tmp_path, bin_directory)
