# shellcheck shell=bash disable=SC2034,SC2154 # The global variables belong to tpu.sh.
# Sourced by tpu.sh: calls gcloud, queries the TPU's state and retries connections.

# Bash defers a trap until a foreground command ends, but runs it at once during wait.
run_interruptibly() {
  local code=0
  "$@" </dev/null 3>&- &
  child_pid=$!
  wait "$child_pid" || code=$?
  child_pid=''
  return "$code"
}
sleep_interval() { run_interruptibly sleep "$poll_seconds"; }
format_gcloud_command() {
  printf 'gcloud compute tpus'
  printf ' %q' "$@" "${location_flags[@]}"
  echo
}
run_gcloud() {
  if [[ $dry_run ]]; then
    format_gcloud_command "$@" --quiet
  else
    run_interruptibly gcloud compute tpus "$@" --quiet "${location_flags[@]}"
  fi
}

# gcloud refuses scp to several workers if an ssh-agent holds keys but not gcloud's own, even one
# with no passphrase. By then the TPU is being billed.
check_ssh_agent() {
  local key=$HOME/.ssh/google_compute_engine agent_keys fingerprint
  [[ $is_multi_worker && ! $dry_run ]] && agent_keys=$(ssh-add -l 2>/dev/null) || return 0
  [[ -f $key ]] ||
    fail_usage "gcloud needs its key in ssh-agent. Run: ssh-keygen -t rsa -f $key && ssh-add $key"
  read -r _ fingerprint _ < <(ssh-keygen -lf "$key") || return 0
  [[ $agent_keys == *"$fingerprint"* ]] ||
    fail_usage "gcloud needs its key in ssh-agent. Run: ssh-add $key"
}

# Without keep-alives, a connection to a preempted worker hangs. Without a timeout, each of gcloud's
# ten attempts on a blocked port takes about two minutes.
run_on_worker() {
  run_gcloud tpu-vm ssh "$name" "--worker=$1" "--command=bash c2c/worker.sh ${*:2}" \
    --ssh-flag=-o{ServerAliveInterval=15,ConnectTimeout=10} --no-user-output-enabled
}
run_scp() {
  run_gcloud tpu-vm scp "$@" \
    --scp-flag=-o{ServerAliveInterval=15,ConnectTimeout=10} --no-user-output-enabled
}
upload_job() { run_scp "$tmp/c2c" "$name:" --recurse --worker=all; }
download_results() {
  run_on_worker "$1" pack_results &&
    run_scp "$name:c2c/results.tgz" "$tmp/results.tgz" "--worker=$1"
}

request_tpu() {
  local flags=("--version=$runtime")
  [[ ! $queued ]] || flags=("--runtime-version=$runtime" "--node-id=$name")
  run_gcloud "$kind" create "$name" "--accelerator-type=$type" "${flags[@]}" "${create_flags[@]}"
}

# Sets state and endpoint_count from the resource of kind $1 that has this run's label, so that
# another with the same name is ignored. Unlike describe, list distinguishes absence from failure.
query_state() {
  local fields='labels.c2c_run,name.basename(),state,networkEndpoints.len()'
  [[ $1 == tpu-vm ]] || fields='tpu.nodeSpec[0].node.labels.c2c_run,name.basename(),state.state'
  state=NO_ANSWER endpoint_count=0
  run_gcloud "$1" list "--format=value($fields)" >"$tmp/list" || return 0
  grep "^$run_id"$'\t'"$name"$'\t' "$tmp/list" >"$tmp/match" || { state=ABSENT; return 0; }
  read -r _ _ state endpoint_count <"$tmp/match"
  [[ $state != READY ]] || recovery_deadline=''
}

is_lost() {
  query_state tpu-vm
  case $state in # UNKNOWN follows a failed repair.
    ABSENT | PREEMPTED | TERMINATED | DELETING | STOP* | HID* | UNKNOWN) ;;
    *) return 1 ;;
  esac
}

# Succeeds if state can return to READY by itself, and recovery_timeout has not passed.
is_recovering() {
  case $state in
    STARTING | RESTARTING | REIMAGING | REPAIRING | UNHIDING | STATE_UNSPECIFIED)
      : "${recovery_deadline:=$((SECONDS + recovery_timeout))}"
      [[ $SECONDS -lt $recovery_deadline ]] ;;
    *) return 1 ;;
  esac
}

# Repeats a command until it succeeds. Returns 1 if the TPU was lost, or 2 if it is unreachable.
retry_connection() {
  local count
  for ((count = 1; count <= max_connection_attempts; count++)); do
    "$@" && return 0
    is_lost && return 1
    log "No connection to $name, which is $state (attempt $count of $max_connection_attempts)."
    sleep_interval
    while is_recovering; do
      is_lost && return 1
      sleep_interval
    done
  done
  return 2
}
