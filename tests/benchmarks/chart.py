from matplotlib import pyplot

PANELS = {
    "One call": "ms, less is better",
    "8 in parallel": "ms, less is better",
    "Chain of 8": "ms, less is better",
    "Calls a second": "more is better",
}


def draw(medians, path):
    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9, "svg.hashsalt": "toolq"})
    figure, panels = pyplot.subplots(
        1, len(PANELS), figsize=(10, 2.6), sharey=True, layout="constrained"
    )
    for panel, (work, unit) in zip(panels, PANELS.items(), strict=True):
        names, values = zip(*reversed(medians[work].items()), strict=True)
        colours = ["#0b7285" if name.startswith("toolq") else "#adb5bd" for name in names]
        panel.bar_label(
            panel.barh(names, values, color=colours),
            fmt="%.0f" if min(values) > 50 else "%.1f",
            padding=3,
        )
        panel.set(title=work, xlabel=unit, xticks=[], xlim=(0, max(values) * 1.25))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
