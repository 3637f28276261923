#!/usr/bin/env bash
# Runs one command on a temporary Cloud TPU. Must stay compatible with macOS's bash 3.2.
# shellcheck disable=SC2317,SC2329 # ShellCheck cannot see calls through traps and retry_connection.
set -euo pipefail
unset CDPATH

print_usage() {
  cat <<'END'
Usage: launch/tpu.sh --zone ZONE --type TYPE [OPTION...] c2c ARGUMENT...
       launch/tpu.sh --zone ZONE --type TYPE [OPTION...] python benchmarks/NAME.py ARGUMENT...

Creates a TPU, installs this checkout on every worker, runs the command, fetches what it wrote,
and deletes the TPU. Local files that the command names are uploaded. See docs/tpu.md.

  --zone ZONE         Such as us-east5-b
  --type TYPE         Such as v4-8, v5litepod-4, v5p-8 or v6e-16
  --project ID        Default: gcloud's
  --name NAME         Default: c2c-, the time and a random number
  --runtime VERSION   Default: the one Google names for TYPE
  --spot              Use spot capacity. Resuming after a preemption needs a gs:// --workdir
  --queued            Wait in the queue for capacity
  --retries N         How many times to recreate a preempted TPU. Default: 3
  --keep              Do not delete the TPU
  --env NAME=VALUE    Set a variable for the command. Repeatable
  --extras LIST       Install these extras too, such as bench
  --create-flag FLAG  Pass FLAG to gcloud's create, such as --network=mine. Repeatable
  --dry-run           Show the uploads and gcloud commands, and run nothing
  -h, --help

The exit status is the command's, 2 for a usage error, or 125 if the launch failed.
END
}

log() { printf 'tpu.sh: %s\n' "$*" >&2; }
fail_usage() { log "$*"; exit 2; }
fail_launch() { log "$*"; exit 125; }

checkout=$(cd "$(dirname "$0")/.." && pwd)
run_id=c2c-$(date +%Y%m%d-%H%M%S)-$RANDOM
poll_seconds=${C2C_TPU_POLL_SECONDS:-15}
recovery_timeout=${C2C_TPU_RECOVERY_SECONDS:-1200}
name=$run_id zone='' type='' project='' runtime='' extras='' retries=3
spot='' queued='' keep='' dry_run='' variables=() create_flags=("--labels=c2c_run=$run_id")

while [[ ${1:-} == -* ]]; do
  option=$1
  shift
  case $option in
    -h | --help) print_usage; exit ;;
    --) break ;;
    --spot) spot=1; create_flags+=(--spot) ;;
    --queued) queued=1 ;;
    --keep) keep=1 ;;
    --dry-run) dry_run=1 ;;
    *)
      if [[ $option == *=* ]]; then value=${option#*=}; else value=${1:-}; shift || true; fi
      option=${option%%=*}
      case $option in
        --zone | --type | --project | --name | --runtime | --retries | --extras)
          printf -v "${option#--}" %s "$value" ;;
        --env)
          [[ $value =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || fail_usage "--env takes NAME=VALUE."
          variables+=("$value") ;;
        --create-flag)
          case $value in # With these, cleanup would not find the TPU.
            --labels* | --zone* | --project* | --node* | --async)
              fail_usage "$value is not allowed." ;;
          esac
          create_flags+=("$value") ;;
        *) fail_usage "Unknown option $option. Try --help." ;;
      esac
      [[ $value ]] || fail_usage "$option needs a value." ;;
  esac
done

[[ $zone && $type ]] || fail_usage "--zone and --type are required. Try --help."
[[ $type =~ ^v[0-9a-z]+-[1-9][0-9]*$ ]] || fail_usage "--type must have the form v6e-8; got $type."
[[ $name =~ ^[a-z][-a-z0-9]*$ ]] || fail_usage "--name takes lowercase letters, digits and hyphens."
[[ $retries =~ ^(0|[1-9][0-9]*)$ ]] || fail_usage "--retries takes a non-negative integer."
case $type in
  v4-*) : "${runtime:=tpu-ubuntu2204-base}" ;;
  v5litepod-*) : "${runtime:=v2-alpha-tpuv5-lite}" ;;
  v5p-*) : "${runtime:=v2-alpha-tpuv5}" ;;
  v6e-*) : "${runtime:=v2-alpha-tpuv6e}" ;;
  *) [[ $runtime ]] || fail_usage "--runtime is required, since there is no default for $type." ;;
esac
[[ $# -ge 2 && ($1 == c2c || ($1 == python && $2 == benchmarks/*.py && -f $checkout/$2)) ]] ||
  fail_usage "The command must be c2c ..., or python benchmarks/NAME.py ... from this checkout."

workdir='' previous=''
for argument in "$@"; do
  [[ $previous != --workdir ]] || workdir=$argument
  [[ $argument != --workdir=* ]] || workdir=${argument#*=}
  previous=$argument
done
is_multi_worker=''
[[ ${type##*-} -le 8 ]] || is_multi_worker=1
if [[ $workdir != gs://* ]]; then
  [[ ! $workdir || ! $is_multi_worker ]] ||
    fail_usage "$type has several workers, so --workdir must be a gs:// path."
  [[ ! $spot ]] || log "Without a gs:// --workdir, a preempted run cannot resume: it starts over."
fi

kind=tpu-vm location_flags=("--zone=$zone") delete_command=(tpu-vm delete "$name")
[[ ! $project ]] || location_flags+=("--project=$project")
[[ ! $queued ]] || kind=queued-resources delete_command=(queued-resources delete "$name" --force)
results_directory=out/tpu/$run_id
child_pid='' requested='' creating='' worker_count=0 uploaded='' started='' status=0
max_connection_attempts=5 recovery_deadline=''

# shellcheck source=launch/tpu-files.sh
source "$checkout/launch/tpu-files.sh"
# shellcheck source=launch/tpu-gcloud.sh
source "$checkout/launch/tpu-gcloud.sh"

# ---- The steps. Each returns 1 if the TPU was lost, and exits on any other failure.

require_connection() {
  retry_connection "$@" || { [[ $? == 1 ]] || fail_launch "Could not reach $name."; return 1; }
}

create_tpu() {
  local missing_count=0 previous_state=''
  log "Creating $name, a $type in $zone."
  requested=1 creating=1 recovery_deadline=''
  request_tpu || {
    # Capacity is often exhausted just after a preemption.
    [[ $retry_count -gt 0 ]] || { creating=''; fail_launch "Could not create $name."; }
    state='not available'
    return 1
  }
  creating=''
  while :; do
    query_state "$kind"
    [[ $state != ACTIVE ]] || query_state tpu-vm
    case $state in
      READY)
        worker_count=$endpoint_count
        [[ $worker_count -gt 0 ]] || fail_launch "$name has no workers."
        return 0 ;;
      FAILED) fail_launch "The request for $name failed." ;;
      NO_ANSWER | ABSENT)
        [[ $((++missing_count)) -lt 20 ]] || fail_launch "Could not find $name." ;;
      CREATING | ACCEPTED | WAITING_FOR_RESOURCES | PROVISIONING) missing_count=0 ;;
      *) is_recovering || return 1 ;;
    esac
    [[ $state == "$previous_state" ]] || log "$name is $state."
    previous_state=$state
    sleep_interval
  done
}

# gcloud's status cannot tell a command's 255 from ssh's, so workers print theirs.
poll_workers() {
  run_on_worker all watch_phase "$1" "$worker_count" "$poll_seconds" >"$tmp/poll"
  awk '$1 == "c2c-status" { seen[$2] = $3 } END { for (host in seen) print seen[host] }' \
    "$tmp/poll" >"$tmp/statuses"
  awk -v expected="$worker_count" 'END { exit NR != expected }' "$tmp/statuses"
}

# Sets status once every worker has finished phase $1 or one has failed (the others may hang).
wait_for_phase() {
  while :; do
    require_connection poll_workers "$1" || return 1
    awk '/^[1-9]/' "$tmp/statuses" | sort -n >"$tmp/failures"
    ! read -r status <"$tmp/failures" || break
    grep -q running "$tmp/statuses" || { status=0; return 0; }
  done
  # A preemption kills the command before the API reports it. Status 2 is an input error.
  if [[ $spot && $status != 2 ]]; then
    log "Status $status. Waiting to see whether that was a preemption."
    for _ in 1 2 3 4; do sleep_interval; ! is_lost || return 1; done
  fi
}

run_job() {
  create_tpu && require_connection upload_job || return 1
  uploaded=1
  log "Installing on $worker_count worker(s)."
  wait_for_phase install || return 1
  [[ $status == 0 ]] || fail_launch "The installation failed, or JAX found no TPU."
  log "Running."
  started=1
  wait_for_phase run || return 1
  # After any other failure to fetch, clean_up tries once more.
  if fetch_results; then uploaded=''; elif is_lost; then return 1; fi
}

# ---- Cleanup. Under a trap, a bare return would give the status from before the trap.

fetch_results() {
  local worker directory failed=0
  local max_connection_attempts=$max_connection_attempts
  retry_connection run_on_worker all stop_run || {
    [[ $? == 2 ]] || return 1
    max_connection_attempts=1 # Otherwise the billed retries would repeat for every worker.
  }
  for ((worker = 0; worker < worker_count; worker++)); do
    directory=$results_directory/worker-$worker
    if retry_connection download_results "$worker" && mkdir -p "$directory" &&
      tar -xzf "$tmp/results.tgz" -C "$directory"; then
      [[ ! -d $directory/files ]] || move_results "$directory/files"
    else
      failed=1
    fi
  done
  [[ ! -d $results_directory/worker-0 ]] || log "The logs are in $results_directory."
  [[ $failed == 0 ]]
}

# A TPU cannot always be deleted while it is being created, so this retries for ten minutes.
delete_tpu() {
  local count
  [[ ! $creating ]] || sleep_interval # An interrupted request may still be in flight.
  for ((count = 0; count < 20; count++)); do
    query_state "$kind"
    [[ $state != ABSENT ]] || return 0
    if [[ $state != NO_ANSWER ]]; then
      log "Deleting $name."
      run_gcloud "${delete_command[@]}" && return 0
    fi
    sleep_interval
    sleep_interval
  done
  return 1
}

clean_up() {
  local code=$? cleanup_failed='' file
  set +e
  trap '' INT TERM HUP PIPE # A second Ctrl-C must not leave a TPU running.
  [[ ! $child_pid ]] || { kill "$child_pid"; wait "$child_pid"; } 2>/dev/null
  if [[ $uploaded ]] && ! fetch_results && [[ $started ]]; then
    cleanup_failed=1
    if is_lost; then
      log "$name was lost before its results were fetched."
    else
      keep=1
      log "Could not fetch the results. They are under c2c/files on the workers."
    fi
  fi
  if [[ $requested && $keep ]]; then
    query_state "$kind"
    [[ $state == ABSENT ]] ||
      log "$name is KEPT, and billed until you run: $(format_gcloud_command "${delete_command[@]}")"
  elif [[ $requested ]] && ! delete_tpu; then
    cleanup_failed=1
    log "$name MAY STILL EXIST and be billed. If it is yours, run:" \
      "$(format_gcloud_command "${delete_command[@]}")"
  fi
  rm -rf "$tmp"
  for file in "$results_directory"/worker-*/run.out; do [[ ! -f $file ]] || cat "$file" >&3; done
  [[ $code != 0 || ! $cleanup_failed ]] || code=125
  exit "$code"
}

exec 3>&1 >&2 # Standard output is reserved for the command.
tmp=$(mktemp -d "${TMPDIR:-/tmp}/c2c-tpu.XXXXXX")
trap clean_up EXIT
check_ssh_agent
pack_job "$@"
# Bash 5.2 cannot parse a trap while it is parsing a command substitution, and then exits with 2.
# So the steps from here to clean_up read from files instead.
trap 'exit 129' HUP
trap 'log "Interrupted. Cleaning up."; exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM

if [[ $dry_run ]]; then
  {
    request_tpu
    upload_job
    run_on_worker all watch_phase install WORKERS "$poll_seconds"
    printf '# Each worker runs:'; printf ' %q' "$@"; echo
    run_on_worker all watch_phase run WORKERS "$poll_seconds"
    run_on_worker all stop_run
    download_results 0
    [[ $keep ]] || run_gcloud "${delete_command[@]}"
  } >&3
  exit 0
fi

command -v gcloud >/dev/null || fail_usage "gcloud is not installed."
query_state "$kind"
[[ $state != NO_ANSWER ]] || fail_launch "gcloud cannot list TPUs in $zone. Nothing was created."
mkdir -p "$results_directory" || fail_usage "Could not create $results_directory."
retry_count=0
until run_job; do
  uploaded='' started=''
  log "Lost $name, which is $state."
  [[ $spot ]] || exit 125
  [[ $((++retry_count)) -le $retries ]] || fail_launch "Giving up after $retries retries."
  delete_tpu || exit 125
  log "Starting again (retry $retry_count of $retries)."
done
exit "$status"
