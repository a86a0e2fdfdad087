"""Judged sweeps to report on."""

from tests.gate.results import Lab, line, result
from trnlab.report.summary import Summary

HOSTILE = [
    "</script><script>document.title='hit'</script><!--",
    "\"'><img src=x onerror=\"document.title='hit'\"> ]]> &amp; {{ 7 * 7 }} %s 100%",
    "a|b `c` **d** [e](http://127.0.0.1:9/) @name 名前/ключ/مفتاح",
    "x\\|`<b>bold</b>`",
    "nul\x00 escape\x1b[31m \ufffe lone\ud800 del\x7f \\\x7f",
    "$$x^2$$ @hint __proto__",
    "line\n\n# heading\r\u2028end",
    "long" * 5000 + "1",
    "long" * 5000 + "2",
]


def summarise(lab, results, **rest):
    judged = lab.sweep(results, commit="c0ffee00", branch="main")
    vanished = lab.gate.vanished(one.series for one in judged)
    return Summary(judged, sweep=lab.sweeps[-1], gate=lab.gate, vanished=vanished, **rest)


def sized(name, estimate, size, lnc=1, transfers=64):
    return result(
        estimate,
        case=f"suite/{name}[S={size}]",
        params={"S": size},
        lnc=lnc,
        metrics={"flops": 1e5 * size**2, "hbm_bytes": 1e3 * size, "roofline_us": 40},
        profile=[line(84, "nisa.dma_copy(a, b)", transfers, estimate / 2)],
    )


def budgeted(budget):
    metrics = {"estimated_latency_low_us": 80, "estimated_latency_high_us": 130, "budget_us": budget}
    return result(100, case=f"suite/f[budget={budget}]", metrics=metrics)


def every_outcome(**rest):
    lab = Lab()
    for slow in (200, 200, 100, 100):
        earlier = [sized("f", slow, 1), sized("f", 100, 2), sized("f", 100, 4), sized("gone", 100, 1)]
        lab.sweep(earlier, commit="abcdef12")
    stopped = [result(case=f"suite/{name}", status=name, message="why") for name in ("failed", "error", "skipped")]
    now = [sized("f", 50, 2), sized("f", 100, 4), sized("f", 80, 4, lnc=2), sized("fresh", 100, 1), *stopped]
    now += [result(case="suite/property"), sized("f", 150, 1, transfers=512)]
    return summarise(lab, now, **rest)


def hostile():
    results = [
        result(1).model_copy(
            update={"suite": text, "case": text, "message": text, "status": result(status="failed").status}
            | {"params": {text: text}}
        )
        for text in HOSTILE
    ]
    return Summary(results)


def drawn(figure):
    """What Bokeh has painted in a figure: the labelled marks' points, the ranges, and the names along each axis."""
    figure.locator("xpath=self::*[@data-drawn]").wait_for()
    return figure.evaluate(
        """({chart}) => {
            const plot = chart.view.model, names = (axis) => [...axis.major_label_overrides.values()];
            const marks = plot.renderers.map(({data_source: {data}}, index) => [chart.marks[index].label ?? "", data]);
            return {
                marks, x: [plot.x_range.start, plot.x_range.end], width: chart.view.el.clientWidth,
                x_names: names(plot.below[0]), y_names: names(plot.left[0]), text: plot.left[0].major_label_text_color,
            };
        }"""
    )


def points(figure, label):
    marks = (data for name, data in drawn(figure)["marks"] if name.startswith(label))
    return [point for data in marks for point in zip(data["x"], data["y"], strict=True)]
