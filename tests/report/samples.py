"""Judged sweeps to report on."""

from tests.gate.results import Lab, line, result
from trnlab.report.summary import Summary

HOSTILE = [
    "</script><script>document.title='hit'</script><!--",
    "\"'><img src=x onerror=\"document.title='hit'\"> ]]> &amp; {{ 7 * 7 }} %s 100%",
    "a|b `c` **d** [e](http://127.0.0.1:9/) @name 名前/ключ/مفتاح",
    "x\\|`<b>bold</b>`",
    "nul\x00 escape\x1b[31m \ufffe lone\ud800",
    "line\n\n# heading\r\u2028end",
    "long" * 5000 + "1",
    "long" * 5000 + "2",
]


def summarise(lab, results, **rest):
    judged = lab.sweep(results, commit="c0ffee00")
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


def every_outcome(picture=None, **rest):
    lab = Lab()
    for slow in (200, 200, 100, 100):
        earlier = [sized("f", slow, 1), sized("f", 100, 2), sized("f", 100, 4), sized("gone", 100, 1)]
        lab.sweep(earlier, commit="abcdef12", file=lambda series, name: picture)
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
