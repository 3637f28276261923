"""The figure that throughput.py writes: a panel for each task, and a line for each setting."""

from collections import defaultdict
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

_TITLES = {
    "train": "Training, clusters per second",
    "sample": "Sampling, utterances per second",
    "beam": "Beam search, utterances per second",
}
_PEER_STYLES = {"eager": "s--", "compiled": "^:"}


def plot_throughput(rows: list[dict[str, Any]], device: str) -> bytes:
    lines: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: row["batch"]):
        lines[row["task"]][f"{row['backbone']} on {row['devices']}"].append(row)
    figure = Figure(figsize=(4.8 * len(lines), 4), layout="constrained")
    figure.suptitle(device)
    tasks = [task for task in _TITLES if task in lines]
    for task, panel in zip(tasks, figure.subplots(1, len(tasks), squeeze=False)[0], strict=True):
        for label, points in lines[task].items():
            batches = [point["batch"] for point in points]
            own_rates = [point["items_per_second"] for point in points]
            (line,) = panel.loglog(batches, own_rates, "o-", label=f"c2c-jax, {label}")
            for peer in points[0]["peers"]:
                rates = [point["peers"][peer]["items_per_second"] for point in points]
                if any(rates):
                    style = {"color": line.get_color(), "fillstyle": "none"}
                    name = f"Transformers {peer}, {label}"
                    panel.loglog(batches, rates, _PEER_STYLES[peer], label=name, **style)
        panel.set(title=_TITLES[task], xlabel="Clusters in a batch, on each device")
        panel.set_xticks(sorted({row["batch"] for row in rows if row["task"] == task}))
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
        panel.legend(fontsize="small")
    figure.savefig(png := BytesIO(), format="png", dpi=120)
    return png.getvalue()
