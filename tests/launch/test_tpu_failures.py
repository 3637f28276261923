"""How launch/tpu.sh handles failures, preemptions and signals."""

import signal

import pytest
from timeouts import HANG_TIMEOUT_SECONDS

# The supervisor writes run.pid after it starts the command, and `stop_run` needs that file.
SAVES_ON_SIGTERM = f"""trap 'echo saved > saved; exit 0' TERM
    until [[ -s $HOME/c2c/run.pid ]]; do sleep 0.02; done; touch "$CLOUD/waiting"
    while ((SECONDS < {HANG_TIMEOUT_SECONDS})); do sleep 0.05; done"""
RESUMES = 'echo step >> "$CLOUD/bucket"; cp "$CLOUD/bucket" steps'


@pytest.mark.parametrize(("options", "status"), [("", 255), ("--spot", 1)])
def test_a_failed_command_is_not_repeated(cloud, options, status):
    assert cloud.run_script(options, script_body=f"touch partial; exit {status}") == status
    assert cloud.executed_workers == ["0"]
    assert (cloud.cwd / "partial").exists()
    assert ("cannot resume" in cloud.stderr) == bool(options)
    assert not cloud.resource_names


def test_one_failed_worker_stops_the_others(cloud):
    failing_body = "until [[ -e $CLOUD/waiting ]]; do sleep 0.02; done; exit 7"
    script_body = f"if [[ $HOSTNAME == *1 ]]; then {failing_body}; fi; {SAVES_ON_SIGTERM}"
    assert cloud.run_script("--type v6e-16", script_body=script_body) == 7
    assert (cloud.cwd / "saved").exists()
    assert not cloud.resource_names


def test_a_killed_supervisor_ends_the_run(cloud):
    assert cloud.run_script(script_body="kill -KILL $PPID") == 137
    assert not cloud.resource_names


def test_nothing_runs_if_jax_finds_no_tpu(cloud):
    (cloud.directory / "no-tpu").touch()
    assert cloud.run_script() == 125
    assert not (cloud.directory / "runs").exists()
    assert not cloud.resource_names


def test_a_dropped_connection_does_not_restart_the_command(cloud):
    faults = {"watch_phase run": ["drop"] * 2, "list": [None, None, "error"], "download": ["drop"]}
    assert cloud.run_script("--spot", script_body="touch result", faults=faults) == 0
    assert cloud.executed_workers == ["0"]
    assert len(cloud.get_calls("create")) == 1
    assert (cloud.cwd / "result").exists()


def test_reconnecting_is_bounded(cloud):
    assert cloud.run_script(faults={"watch_phase install": ["drop"] * 6}) == 125
    assert cloud.state["faults"]["watch_phase install"] == ["drop"]
    assert not cloud.resource_names


@pytest.mark.parametrize("options", ["--spot", "--spot --queued"])
def test_a_preempted_run_resumes(cloud, options):
    faults = {"watch_phase run": ["preempt"], "create": [None, "no capacity"]}
    assert (
        cloud.run_script(options, ["c2c", "train", "--workdir", "gs://b/w"], RESUMES, faults) == 0
    )
    assert (cloud.cwd / "steps").read_text() == "step\nstep\n"
    assert ["--spot" in call for call in cloud.get_calls("create")] == [True] * 3
    assert "cannot resume" not in cloud.stderr
    assert not cloud.resource_names


def test_a_preemption_before_the_fetch_runs_the_command_again(cloud):
    assert (
        cloud.run_script("--spot", script_body="touch result", faults={"pack_results": ["preempt"]})
        == 0
    )
    assert cloud.executed_workers == ["0", "0"]
    assert (cloud.cwd / "result").exists()


def test_a_preemption_that_first_stops_the_command_is_not_reported_as_success(cloud):
    script_body = f'{RESUMES}; [[ $(wc -l < steps) == 2 ]] || {{ kill "$PPID"; sleep 0.1; }}'
    assert (
        cloud.run_script(
            "--spot", script_body=script_body, faults={"state": [None, None, "PREEMPTED"]}
        )
        == 0
    )
    assert cloud.executed_workers == ["0", "0"]


@pytest.mark.parametrize(("options", "create_count"), [("--spot --retries 1", 2), ("", 1)])
def test_recreating_is_bounded_and_only_for_spot(cloud, options, create_count):
    assert cloud.run_script(options, faults={"state": ["PREEMPTED"] * 9}) == 125
    assert len(cloud.get_calls("create")) == create_count
    assert not cloud.resource_names


@pytest.mark.parametrize(
    "faults",
    [
        {"state": ["STARTING", "REPAIRING", "READY"]},
        {"state": [None, *["REPAIRING"] * 7, "READY"], "watch_phase run": ["drop"]},
    ],
)
def test_a_recovering_tpu_is_awaited(cloud, faults):
    assert cloud.run_script(faults=faults) == 0
    assert cloud.executed_workers == ["0"]


def test_waiting_for_recovery_times_out(cloud):
    cloud.env["C2C_TPU_RECOVERY_SECONDS"] = "0"
    assert cloud.run_script(faults={"state": ["REPAIRING"]}) == 125
    assert not cloud.resource_names


def test_the_only_copy_of_the_results_is_kept(cloud):
    assert cloud.run_script(script_body="touch result", faults={"download": ["drop"] * 10}) == 125
    assert list(cloud.directory.glob("mine/0/c2c/files/**/result"))
    assert "KEPT" in cloud.stderr


@pytest.mark.parametrize("kind", ["tpu-vm", "queued-resources"])
def test_another_resource_with_the_same_name_is_not_deleted(cloud, kind):
    other_resources = {"mine": {"state": "READY", "workers": 1, "labels": {"c2c_run": "another"}}}
    cloud.save_state(cloud.state | {kind: other_resources})
    assert cloud.run_script("--queued" * (kind != "tpu-vm")) == 125
    assert cloud.state[kind] == other_resources
    assert {call[1] for call in cloud.state["calls"]} == {"create", "list"}


@pytest.mark.parametrize(
    ("options", "faults"),
    [
        ("", {"create": ["partial"], "list": [None, "error"], "delete": ["busy"]}),
        ("--queued", {"queue": ["FAILED"]}),
    ],
)
def test_a_failed_creation_is_cleaned_up(cloud, options, faults):
    assert cloud.run_script(options, faults=faults) == 125
    assert cloud.get_calls("delete")
    assert not cloud.resource_names


def test_nothing_is_requested_if_gcloud_is_not_set_up(cloud):
    assert cloud.run_script(faults={"list": ["not logged in"]}) == 125
    assert len(cloud.state["calls"]) == 1


def test_a_tpu_that_cannot_be_listed_is_reported(cloud):
    assert cloud.run_script(faults={"list": [None, None] + ["error"] * 20}) == 125
    assert "MAY STILL EXIST" in cloud.stderr
    assert not cloud.get_calls("delete")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_fetches_and_deletes(cloud, signal_number):
    # With a single poll, the signal arrives during `wait`, never while the script is forking.
    cloud.env["C2C_TPU_POLL_SECONDS"] = str(HANG_TIMEOUT_SECONDS)
    assert (
        cloud.send_signal(cloud.start_script(script_body=SAVES_ON_SIGTERM), signal_number)
        == 128 + signal_number
    )
    assert (cloud.cwd / "saved").read_text() == "saved\n"
    assert not cloud.resource_names


@pytest.mark.parametrize("options", ["", "--queued"])
def test_a_signal_during_creation_deletes(cloud, options):
    assert (
        cloud.send_signal(cloud.start_script(options, faults={"create": ["hang"]}), signal.SIGTERM)
        == 143
    )
    assert cloud.get_calls("delete")
    assert not cloud.resource_names
