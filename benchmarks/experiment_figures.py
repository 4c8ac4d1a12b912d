"""Draw the four figures of the experiment."""

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from benchmarks.common import DOCS
from gpucx.backends import CpuBackend

COLOURS = {
    "Relief": "#0072b2",
    "ParzenRelief": "#009e73",
    "MAPRelief": "#e69f00",
    "DCBFS": "#b2182b",
}
STYLES = {
    "5-NN": {"linestyle": ":"},
    "RBF SVM": {"linestyle": "-"},
    "GRPF SVM": {"linestyle": "--", "marker": "o", "markersize": 4},
}


def draw_accuracy(name, curves):
    """Plot test accuracy against the number of features, and balanced accuracy for Heart."""
    scores = ["accuracy", "balanced accuracy"] if name == "Heart" else ["accuracy"]
    figure = Figure(figsize=(5.5 + 2.5 * len(scores), 4), layout="constrained")
    for axes, score in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        for (selector, classifier), curve in curves.groupby(["selector", "classifier"], sort=False):
            means = curve.groupby("features")[score].mean()
            label = f"{selector}, {classifier}"
            axes.plot(means, color=COLOURS[selector], label=label, **STYLES[classifier])
        axes.set(title=name, xlabel="features kept", ylabel=f"test {score}, %")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    save(figure, name.lower())


def draw_times(times):
    """Plot each selector's median time to fit."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    medians = times.pivot_table("milliseconds", "data", "selector", aggfunc="median", sort=False)
    axes = medians.plot.bar(ax=figure.subplots(), color=COLOURS, rot=0, width=0.8, legend=False)
    for bars in axes.containers:
        axes.bar_label(bars, fmt="%.3g", fontsize=9)
    hardware = CpuBackend().describe()
    axes.set(title=f"Time to select, on {hardware}", xlabel="", ylabel="milliseconds")
    figure.legend(loc="outside right center", frameon=False)
    save(figure, "time")


def save(figure, name):
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    (DOCS / "images").mkdir(exist_ok=True)
    # A palette makes the file a third of the size.
    image = Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(128)
    image.save(DOCS / "images" / f"experiment-{name}.png", optimize=True)
