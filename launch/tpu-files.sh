# shellcheck shell=bash disable=SC2154 # The global variables belong to tpu.sh.
# Sourced by tpu.sh: packs the job's inputs, and moves its results to their local paths.

# Prints argument $1 for the workers, and records the local path that it names as an input. Workers
# mirror local paths under one directory, so only absolute paths are rewritten. Arguments are sent
# in a NUL-separated file, so no shell parses them. $2 is set if $1 is NAME=VALUE.
add_argument() {
  local prefix='' path=$1 directory suffix
  case $1 in
    -o?*) prefix=-o path=${1#-o} ;;
    *=*) [[ $1 != --* && ! ${2:-} ]] || prefix=${1%%=*}= path=${1#*=} ;;
  esac
  case $path in '' | / | /dev/*) printf '%s\0' "$1"; return 0 ;; esac
  if [[ $path == /* ]]; then printf '%s\0' "$prefix$root$path"; else printf '%s\0' "$1"; fi
  [[ $path == /* ]] || path=$PWD/$path
  directory=$path suffix=''
  [[ -d $path ]] || directory=${path%/*}/ suffix=/${path##*/}
  [[ -d $directory ]] || return 0
  (
    cd "$directory"
    printf '.%s\0' "$PWD" >>"$job/directories"
    [[ -f $path || -d $path ]] || exit 0
    printf '.%s\0' "${PWD%/}$suffix" >>"$tmp/inputs"
    log "Input: $PWD$suffix"
  )
}

pack_job() {
  local argument file job=$tmp/c2c root
  cd -P . || exit
  root=.$(printf %s "${PWD%/}" | tr -cd / | sed 's|/|/..|g')
  mkdir "$job"
  printf '.%s\0' "$PWD" >"$job/directories"
  : >"$tmp/inputs"
  for argument in ${variables[@]+"${variables[@]}"}; do
    add_argument "$argument" variable
  done >"$job/variables"
  printf '%s\0' "$1" "$2" >"$job/command"
  shift 2
  for argument; do add_argument "$argument"; done >>"$job/command"
  printf %s "$extras" >"$job/extras"
  cp "$checkout/launch/tpu-worker.sh" "$job/worker.sh"
  export COPYFILE_DISABLE=1 # Or macOS's tar adds ._ files.
  tar -czhf "$job/inputs.tgz" --exclude=.git --exclude='.venv*' -C / --null -T "$tmp/inputs" ||
    fail_usage "Could not read the inputs."
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    while IFS= read -r -d '' file; do
      [[ ! -f $checkout/$file ]] || printf './%s\0' "$file"
    done | tar -czf "$job/checkout.tgz" -C "$checkout" --null -T - ||
    fail_usage "Could not pack $checkout, which must be a git clone."
}

# Moves the files under $1 to their local paths: all or none, so that old and new files never mix.
move_results() {
  local file
  (cd "$1" && find . -type f -print0) >"$tmp/files"
  while IFS= read -r -d '' file; do
    if [[ -e ${file#.} || -L ${file#.} ]] && ! cmp -s "$1/$file" "${file#.}"; then
      log "${file#.} exists and was not replaced. The results are in $1."
      return 0
    fi
  done <"$tmp/files"
  while IFS= read -r -d '' file; do
    file=${file#.}
    [[ -e $file ]] || { mkdir -p "${file%/*}/" && mv "$1$file" "$file"; } ||
      log "Could not write $file. It is in $1."
  done <"$tmp/files"
}
