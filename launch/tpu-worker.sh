#!/usr/bin/env bash
# The part of tpu.sh that runs on each worker. gcloud repeats a command when its connection drops,
# so the phases (install and run) are detached, and every request is idempotent.
set -euo pipefail
cd "$(dirname "$0")"
job=$PWD

execute_install() {
  mkdir -p checkout files
  tar -xzf checkout.tgz -C checkout
  tar -xzf inputs.tgz -C files
  (cd files && xargs -0 mkdir -p) <directories
  touch unpacked
  # The images' Python is too old, and uv fetches a newer one without root.
  python3 -m pip install --quiet --target uv uv
  uv/bin/uv venv --quiet --seed --python 3.12 venv
  EXTRAS=$(<extras) PYTHON=$job/venv/bin/python \
    exec bash checkout/launch/bootstrap.sh "$job/venv" tpu
}

execute_run() {
  local command variables directory
  mapfile -d '' command <"$job/command"
  mapfile -d '' variables <"$job/variables"
  IFS= read -r -d '' directory <"$job/directories"
  [[ ${command[0]} != python ]] || command[1]=$job/checkout/${command[1]}
  [[ $1 == 1 ]] || export C2C_HOSTS=auto
  # With JAX_PLATFORMS set, JAX fails instead of falling back to the CPU.
  export PATH=$job/venv/bin:$PATH JAX_PLATFORMS=tpu,cpu PYTHONUNBUFFERED=1
  cd "files/$directory"
  exec env "${variables[@]}" "${command[@]}" >"$job/run.out"
}

# Holds the phase's lock, on descriptor 9, until its status is written.
supervise_phase() {
  local status=0 stopped=''
  trap 'stopped=1' TERM
  "execute_$1" "$2" 9>&- &
  echo $! >"$1.pid"
  wait $! || status=$?
  if [[ $stopped ]]; then # An interrupted command has failed, whatever its exit status.
    wait
    status=143
  fi
  echo "$status" >"$1.status"
}

is_running() { ! flock --shared --nonblock "$1.lock" true; }

print_new_log() {
  local offset size label=''
  offset=$(cat "$1.offset" 2>/dev/null) || offset=0
  size=$(wc -c <"$1.log")
  [[ $2 == 1 ]] || label="[${HOSTNAME##*-}] "
  head -c "$size" "$1.log" | tail -c "+$((offset + 1))" | sed "s/^/$label/" >&2
  echo "$size" >"$1.offset"
}

# Starts phase $1 on one of $2 workers unless it has started, and prints its log for $3 seconds.
watch_phase() {
  local status=running
  (
    flock --nonblock 9 && [[ ! -e $1.log ]] || exit 0
    : >"$1.log"
    setsid bash "$job/worker.sh" supervise_phase "$1" "$2" </dev/null >>"$1.log" 2>&1 &
  ) 9>"$1.lock"
  print_new_log "$1" "$2"
  # No status means that the supervisor was killed, or the machine restarted.
  if flock --shared --timeout "$3" "$1.lock" true; then
    status=$(cat "$1.status" 2>/dev/null) || status=137
  fi
  print_new_log "$1" "$2"
  echo "c2c-status $HOSTNAME $status"
}

# Gives the command two minutes to save.
stop_run() {
  is_running run || return 0
  kill -TERM "$(<run.pid)" || true
  flock --shared --timeout 120 run.lock true || kill -KILL "$(<run.pid)"
}

# Archives the logs, and every file that the command created or changed.
pack_results() {
  {
    find . -maxdepth 1 \( -name '*.log' -o -name run.out \) -print0
    [[ ! -e unpacked ]] || find files -type f -cnewer unpacked ! -path '*/__pycache__/*' -print0
  } | tar -czf results.tgz --null -T -
}

"$@"
