"""A fake `gcloud compute tpus`. Workers are directories, and remote commands run in them.

$CLOUD/state holds the resources, the calls so far, and "faults", which maps an event to its next
few failures. Tests start this script hundreds of times, so it avoids json, pathlib and
subprocess, which are slow to import.
"""

# ruff: noqa: PTH103, PTH104, PTH105, PTH112, PTH119, PTH123

import marshal
import os
import sys
import time

CLOUD = os.environ["CLOUD"]
with open(f"{CLOUD}/state", "rb") as state_file:
    STATE = marshal.load(state_file)
NODES, QUEUE = STATE["tpu-vm"], STATE["queued-resources"]

# Subsets of the synopses in Google's reference. "=" takes a value and "!" is required.
COMMON_FLAGS = "!zone= project= quiet format= no-user-output-enabled"
CREATE_FLAGS = "!accelerator-type= labels= spot network= service-account="
FLAGS = {
    "tpu-vm create": f"{CREATE_FLAGS} !version=",
    "tpu-vm list": "",
    "tpu-vm delete": "",
    "tpu-vm ssh": "worker= !command= ssh-flag=",
    "tpu-vm scp": "worker= recurse scp-flag=",
    "queued-resources create": f"{CREATE_FLAGS} !runtime-version= !node-id= valid-until-duration=",
    "queued-resources list": "",
    "queued-resources delete": "force",
}


def save_state():
    with open(f"{CLOUD}/state.new", "wb") as file:
        marshal.dump(STATE, file)
    os.replace(f"{CLOUD}/state.new", f"{CLOUD}/state")


def pop_fault(event):
    if not (faults := STATE["faults"].get(event)):
        return None
    fault = faults.pop(0)
    save_state()
    return fault


def wait_for_process(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def run_command(*command):
    assert wait_for_process(os.posix_spawnp(command[0], command, os.environ)) == 0


def parse_arguments(action, arguments):
    known = f"{COMMON_FLAGS} {FLAGS[action]}".split()
    given = [argument[2:].partition("=") for argument in arguments if argument.startswith("--")]
    names = {name + equals for name, equals, _ in given}
    if unknown := names - {flag.lstrip("!") for flag in known}:
        sys.exit(f"ERROR: unrecognized arguments: {unknown}")
    if missing := {flag[1:] for flag in known if flag[0] == "!"} - names:
        sys.exit(f"ERROR: must be specified: {missing}")
    positional = [argument for argument in arguments if not argument.startswith("--")]
    return positional, {name: value for name, _, value in given}


def add_node(name, request):
    NODES[name] = request | {"state": "READY"}
    for worker in range(request["workers"]):
        os.makedirs(f"{CLOUD}/{name}/{worker}")


def create_resource(kind, names, flags):
    (name,) = names
    if name in STATE[kind]:
        sys.exit("ERROR: ALREADY_EXISTS")
    fault = pop_fault("create")
    if fault == "no capacity":
        sys.exit("ERROR: There is no more capacity in the zone")
    request = {
        "labels": dict(pair.split("=") for pair in flags["labels"].split(",")),
        "workers": 2 if flags["accelerator-type"].endswith("-16") else 1,
    }
    if kind == "tpu-vm":
        add_node(name, request)
    else:
        QUEUE[name] = request | {"state": "WAITING_FOR_RESOURCES", "node": flags["node-id"]}
    save_state()
    if fault == "hang":
        run_command("touch", f"{CLOUD}/waiting")
        time.sleep(3600)  # Longer than the test's timeout, so the script must kill this process.
    if fault:
        sys.exit("ERROR: an internal error has occurred")


def list_resources(kind, _, flags):
    if pop_fault("list"):
        sys.exit("ERROR: UNAVAILABLE")
    for name, resource in STATE[kind].items():
        if kind == "tpu-vm":
            resource["state"] = pop_fault("state") or resource["state"]
            fields = {"state": resource["state"], "networkEndpoints.len()": resource["workers"]}
            labels = "labels"
        else:
            fields, labels = {"state.state": resource["state"]}, "tpu.nodeSpec[0].node.labels"
            if resource["state"] == "WAITING_FOR_RESOURCES":
                resource["state"] = pop_fault("queue") or "ACTIVE"
                if resource["state"] == "ACTIVE":
                    add_node(resource["node"], resource)
        fields |= {f"{labels}.{key}": value for key, value in resource["labels"].items()}
        fields["name.basename()"] = name
        keys = flags["format"].removeprefix("value(").removesuffix(")").split(",")
        print(*(fields.get(key, "") for key in keys), sep="\t")
    save_state()


def delete_resource(kind, names, flags):
    (name,) = names
    if "quiet" not in flags or pop_fault("delete"):
        sys.exit("ERROR: not deleted")
    if kind == "tpu-vm" and "node" in NODES[name]:
        sys.exit("ERROR: the node belongs to a queued resource")
    resource = STATE[kind].pop(name)
    if kind == "queued-resources" and resource["state"] in ("ACTIVE", "SUSPENDED"):
        if resource["state"] == "ACTIVE" and "force" not in flags:
            sys.exit("ERROR: the queued resource is ACTIVE")
        NODES.pop(resource["node"], None)
    if os.path.isdir(f"{CLOUD}/{name}"):
        os.rename(f"{CLOUD}/{name}", f"{CLOUD}/deleted-{len(STATE['calls'])}")
    save_state()


def list_home_directories(name, flags):
    if NODES.get(name, {}).get("state") != "READY":
        sys.exit("ERROR: this TPU is not READY")
    worker = flags.get("worker", "0")
    indices = range(NODES[name]["workers"]) if worker == "all" else [worker]
    return [f"{CLOUD}/{name}/{index}" for index in indices]


def run_ssh(_, names, flags):
    (name,) = names
    fault = pop_fault(" ".join(flags["command"].split()[2:4]))
    redirections = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)] if fault else []
    homes, pids = list_home_directories(name, flags), []
    for home in homes:
        os.chdir(home)
        environment = {"HOME": home, "HOSTNAME": f"t1v-w-{os.path.basename(home)}"}
        environment |= {"PATH": os.environ["PATH"], "CLOUD": CLOUD}
        command = ["bash", "-c", flags["command"]]
        pids.append(os.posix_spawnp("bash", command, environment, file_actions=redirections))
    statuses = [wait_for_process(pid) for pid in pids]
    if fault == "preempt":
        for home in homes:  # Waits for the command to end, so that tests are deterministic.
            run_command("flock", f"{home}/c2c/run.lock", "true")
        NODES[name]["state"] = "PREEMPTED"
        if name in QUEUE:
            QUEUE[name]["state"] = "SUSPENDED"
            del NODES[name]
        save_state()
    sys.exit(255 if fault else max(statuses))


def run_scp(_, paths, flags):
    source, target = paths
    options = ["-R"] * ("recurse" in flags)
    if ":" in target:
        name, path = target.split(":")
        for home in list_home_directories(name, flags):
            run_command("cp", *options, source, f"{home}/{path}")
    else:
        name, path = source.split(":")
        (home,) = list_home_directories(name, flags)
        if pop_fault("download"):
            sys.exit(255)
        run_command("cp", f"{home}/{path}", target)


def run_main():
    group, (kind, verb), arguments = sys.argv[1:3], sys.argv[3:5], sys.argv[5:]
    assert group == ["compute", "tpus"]
    STATE["calls"].append([kind, verb, *arguments])
    save_state()
    handlers = {"create": create_resource, "list": list_resources, "delete": delete_resource}
    handlers |= {"ssh": run_ssh, "scp": run_scp}
    handlers[verb](kind, *parse_arguments(f"{kind} {verb}", arguments))


if __name__ == "__main__":
    run_main()
