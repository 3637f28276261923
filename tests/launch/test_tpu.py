"""The options, uploads and downloads of launch/tpu.sh."""

import pytest


def write_file(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_inputs_are_uploaded_and_results_are_downloaded(cloud, tmp_path):
    write_file(cloud.cwd / "a 'b'\n$c.txt", "1")
    write_file(cloud.cwd / "../directory/d", "2")
    (cloud.cwd / "link").symlink_to(write_file(tmp_path / "target", "3"))
    outside = write_file(tmp_path / "far/e", "4")
    write_file(cloud.cwd / "sub/unnamed")
    write_file(cloud.directory / "agent-keys", "256 SHA256:other a")  # One worker needs no agent.
    command = ["c2c", "augment", "a 'b'\n$c.txt", "../directory/", "link", f"--values={outside}"]
    command += [f"-o{outside.parent}/result", "sub/report", "link"]
    script_body = """set -e; cat "$2" "$3/d" "$4" "${5#*=}" > "${6#-o}"
        echo "$JAX_PLATFORMS" > "$7"
        [[ ! -e sub/unnamed && ! $C2C_HOSTS ]]; echo progress >&2; echo data"""
    assert cloud.run_script("--project p --create-flag --network=n", command, script_body) == 0
    assert (outside.parent / "result").read_text() == "1234"
    assert (cloud.cwd / "sub/report").read_text() == "tpu,cpu\n"
    assert cloud.stdout == "data\n"
    assert cloud.stderr.count("progress") == 1
    assert next(cloud.cwd.glob("out/tpu/*/worker-0/run.log")).read_text() == "progress\n"
    assert not [path for path in cloud.cwd.glob("out/tpu/*/*/files/**/*") if path.is_file()]
    assert {"--version=v2-alpha-tpuv6e", "--network=n"} <= set(cloud.get_calls("create")[0])
    for verb in ("ssh", "scp"):
        assert {f"--{verb}-flag=-oConnectTimeout=10" in c for c in cloud.get_calls(verb)} == {True}
    assert all("--project=p" in call for call in cloud.state["calls"])
    assert not cloud.resource_names


def test_arguments_arrive_unchanged(cloud):
    arguments = [
        "a  b",
        "it's",
        '"q"',
        "$HOME",
        "$(touch x)",
        "`id`",
        "two\nlines\n",
        "",
        "*",
        "\\",
    ]
    arguments += ["--config.a=b c;d", "gs://bucket/é", "-", "--keep", "/dev/stdout", "%s"]
    script_body = """printf '%s\\0' "$@" "$TOKEN" """
    assert cloud.run_script("--env TOKEN=$a=b", ["c2c", "inspect", *arguments], script_body) == 0
    assert cloud.stdout.split("\0") == ["inspect", *arguments, "$a=b", ""]
    assert not cloud.resource_names


def test_a_kept_benchmark_gets_the_working_tree_without_ignored_files(cloud):
    for name in (".venv/big", "out/old", "tracked", "removed"):
        write_file(cloud.checkout / name)
    cloud.run_git("add", ".")
    (cloud.checkout / "removed").unlink()
    write_file(
        cloud.checkout / "benchmarks/new.py", 'mkdir out; find "$DATA" -type f > out/figures'
    )
    for name in ("set", ".git/config", ".venv/big"):
        write_file(cloud.cwd / "data" / name)
    assert (
        cloud.run_script("--keep --extras bench --env DATA=data", ["python", "benchmarks/new.py"])
        == 0
    )
    assert (cloud.cwd / "out/figures").read_text() == "data/set\n"
    sent = {path.name for path in (cloud.directory / "mine/0/c2c/checkout").iterdir()}
    assert sent == {".gitignore", "benchmarks", "launch", "tracked"}
    assert "[dev,tpu,bench]" in (cloud.directory / "installed").read_text()
    assert cloud.resource_names == ["mine"]
    assert "gcloud compute tpus tpu-vm delete mine --zone=z" in cloud.stderr


def test_local_files_are_never_replaced(cloud):
    old = write_file(cloud.cwd / "result", "old")
    assert (
        cloud.run_script("", ["c2c", "augment", "-o", "result"], "printf new > result; touch two")
        == 0
    )
    assert old.read_text() == "old"
    assert not (cloud.cwd / "two").exists()
    assert next(cloud.cwd.glob("out/tpu/**/result")).read_text() == "new"
    assert "was not replaced" in cloud.stderr


def test_a_queued_slice_runs_on_every_worker_and_fetches_from_the_writer(cloud, tmp_path):
    write_file(tmp_path / ".ssh/google_compute_engine", "gcloud")
    write_file(cloud.directory / "agent-keys", "256 SHA256:other a\n3072 SHA256:gcloud b\n")
    script_body = 'echo hello >&2; [[ $HOSTNAME == *0 ]] || echo "$C2C_HOSTS" > result'
    assert cloud.run_script("--queued --type v6e-16", script_body=script_body) == 0
    assert cloud.executed_workers == ["0", "1"]
    assert (cloud.cwd / "result").read_text() == "auto\n"
    assert "[0] hello" in cloud.stderr and "[1] hello" in cloud.stderr
    assert not cloud.resource_names


@pytest.mark.parametrize(("key", "message"), [("new", "Run: ssh-add"), (None, "Run: ssh-keygen")])
def test_a_slice_is_not_created_if_the_agent_lacks_the_key(cloud, tmp_path, key, message):
    write_file(cloud.directory / "agent-keys", "256 SHA256:other me@laptop (ED25519)")
    if key:
        write_file(tmp_path / ".ssh/google_compute_engine", key)
    assert cloud.run_script("--type v6e-16") == 2
    assert message in cloud.stderr
    assert not cloud.state["calls"]


def test_help_and_a_dry_run_do_nothing(cloud):
    assert cloud.run_script("--help") == 0
    assert cloud.stdout.startswith("Usage:")
    assert cloud.run_script("--dry-run --queued --type v4-8", ["c2c", "train", "a b"]) == 0
    assert "--runtime-version=tpu-ubuntu2204-base" in cloud.stdout
    assert "c2c train a\\ b" in cloud.stdout
    assert "queued-resources delete mine --force" in cloud.stdout
    assert not cloud.state["calls"]
    assert not list(cloud.cwd.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--sopt c2c train", "Unknown option --sopt"),
        ("--zone", "needs a value"),
        ("--retries many c2c train", "non-negative integer"),
        ("--name a@b c2c train", "lowercase letters"),
        ("--type v9-8 c2c train", "--runtime"),
        ("--env A c2c train", "NAME=VALUE"),
        ("--create-flag --labels=a=b c2c train", "not allowed"),
        ("--type v4-16 c2c train --workdir=local", "gs://"),
        ("python benchmarks/absent.py", "The command must be"),
        ("", "The command must be"),
    ],
)
def test_usage_errors_are_reported_before_any_gcloud_call(cloud, arguments, message):
    assert cloud.run_script(arguments, command=[]) == 2
    assert message in cloud.stderr
    assert not cloud.state["calls"]


def test_the_fake_rejects_flags_that_gcloud_lacks(cloud):
    assert cloud.run_script("--queued --create-flag --version=x") == 125
    assert "unrecognized arguments" in cloud.stderr
