"""The timeline as a Perfetto trace and as a picture."""

import json
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from PIL.ImageDraw import ImageDraw

from tests.timing import kernels
from trnlab.timing.perfetto import MAX_EVENTS, write_perfetto
from trnlab.timing.picture import write_png
from trnlab.timing.spans import Source, Span, Spans
from trnlab.timing.tracks import Bar, lay_out, occupancy


@pytest.fixture(scope="module")
def launches():
    return [
        kernels.estimate(kernels.copy, (128, 8192), lnc=2),
        kernels.estimate(kernels.copy, (128, 64), width=64, rows=1),
        kernels.estimate(kernels.matmuls, (128, 128), (128, 512), count=64),
    ]


def columns_of(spans):
    sources = tuple(Source(*span[:3], *span[5:]) for span in spans)
    distinct = tuple(dict.fromkeys(sources))
    times = np.array([span[3:5] for span in spans], float).T
    return Spans(distinct, np.array([distinct.index(source) for source in sources]), *times)


def slices(estimates, path):
    write_perfetto(estimates, path)
    trace = json.loads(path.read_text())
    assert "not measured" in trace["otherData"]["clock"]
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def test_the_trace_holds_every_span_with_its_line_and_launches_end_to_end(launches, tmp_path):
    events = slices(launches, tmp_path / "trace.json")
    assert len(events) == sum(len(launch.timeline) + 1 for launch in launches)
    starts = [event["ts"] for event in events if event["name"] == "launch overhead"]
    assert starts == pytest.approx(np.cumsum([0] + [launch.latency_us for launch in launches[:-1]]), abs=1e-3)
    (line,) = [line.line for line in launches[2].lines if line.op == "nc_matmul"]
    assert {event["args"]["source"] for event in events if event["name"] == "nc_matmul"} == {f"kernels.py:{line}"}


def test_no_slices_of_a_thread_overlap(launches, tmp_path):
    threads = defaultdict(list)
    for event in slices(launches, tmp_path / "trace.json"):
        threads[event["pid"], event["tid"]].append((round(1000 * event["ts"]), round(1000 * event["dur"])))
    assert {pid for pid, _ in threads} == {1, 2}
    assert all(start + length <= later for row in threads.values() for (start, length), (later, _) in pairwise(row))


def test_a_long_timeline_is_thinned_and_loses_no_instruction(launches, tmp_path):
    spans = tuple(Span(0, "vector", "memset", 10.0 + index, 0.5, "k.py", 1) for index in range(3 * MAX_EVENTS))
    events = slices(
        [replace(launches[0], spans=columns_of(spans), latency_us=len(spans) + 10.0)], tmp_path / "trace.json"
    )
    assert len(events) <= MAX_EVENTS
    assert sum(event["args"].get("instructions", 1) for event in events) == len(spans) + 1


def test_the_picture_shows_an_engine_while_it_is_busy(launches, tmp_path):
    spans = (Span(0, "tensor", "nc_matmul", 50.0, 25.0, "k.py", 1),)
    write_png([replace(launches[0], spans=columns_of(spans), latency_us=100.0)], tmp_path / "timeline.png")
    pixels = imread(tmp_path / "timeline.png")[..., :3]
    (columns,) = np.nonzero((abs(pixels - to_rgb("#0072b2")).max(axis=2) < 0.02).any(axis=0))
    assert (columns.min(), columns.max()) == pytest.approx((150 + 500, 150 + 750), abs=2)


def test_each_engines_share_in_the_picture_is_its_metric(launches):
    for launch in launches:
        tracks = occupancy([launch], launch.latency_us, 1000)
        for engine, share in launch.busy.items():
            drawn = [lane.mean() for track, lane in tracks.items() if track.engine == engine]
            assert max(drawn, default=0) == pytest.approx(share)


def drawn(launch, tmp_path, latency_us, monkeypatch):
    """The picture's texts with their boxes, and its size."""
    boxes, draw = {}, ImageDraw.text

    def text(self, at, words, fill, font, anchor):
        boxes[words] = self.textbbox(at, words, font, anchor)
        draw(self, at, words, fill, font, anchor)

    monkeypatch.setattr(ImageDraw, "text", text)
    spans = (Span(0, "tensor", "nc_matmul", latency_us / 2, latency_us / 4, "k.py", 1),)
    write_png(
        [replace(launch, spans=columns_of(spans), latency_us=latency_us, launch_us=latency_us / 10)], tmp_path / "t.png"
    )
    return boxes, imread(tmp_path / "t.png").shape[1::-1]


@pytest.mark.parametrize(
    ("latency_us", "step", "last"),
    [(0.5, 1, 0), (8, 1, 7), (15, 2, 14), (100, 10, 90), (4200, 500, 4000), (9000, 1000, 8000)],
)
def test_the_time_axis_has_round_times_where_they_fall(launches, tmp_path, monkeypatch, latency_us, step, last):
    boxes, _ = drawn(launches[0], tmp_path, latency_us, monkeypatch)
    ticks = {words: (box[0] + box[2]) / 2 for words, box in boxes.items() if words[-1].isdigit()}
    expected = {f"{time:,}": 150 + 1000 * time / latency_us for time in range(0, last + 1, step)}
    assert ticks == pytest.approx(expected, abs=2)


def test_the_pictures_texts_lie_inside_it_and_apart(launches, tmp_path, monkeypatch):
    boxes, (width, height) = drawn(launches[0], tmp_path, 100, monkeypatch)
    title = "Estimated, not measured: 100.0 microseconds in 1 launch"
    assert boxes.keys() >= {title, "launch overhead", "10%", "core 0 tensor", "25%", "estimated time (microseconds)"}
    for left, top, right, bottom in boxes.values():
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
    for one, other in combinations(boxes.values(), 2):
        assert any(one[axis + 2] <= other[axis] or other[axis + 2] <= one[axis] for axis in (0, 1))


def test_a_bar_is_level_with_the_name_of_its_engine(launches, tmp_path, monkeypatch):
    _, top, _, bottom = drawn(launches[0], tmp_path, 100, monkeypatch)[0]["core 0 tensor"]
    (rows,) = np.nonzero(abs(imread(tmp_path / "t.png")[:, 150 + 600, :3] - to_rgb("#0072b2")).max(axis=1) < 0.02)
    assert rows.mean() == pytest.approx((top + bottom) / 2, abs=2)


def test_each_slice_lies_under_the_names_of_its_core_and_engine(launches, tmp_path):
    spans = (Span(0, "vector", "memset", 8, 1, "k.py", 1), Span(1, "tensor", "nc_matmul", 9, 2.5, "k.py", 2))
    _, *events = slices([replace(launches[0], spans=columns_of(spans))], tmp_path / "trace.json")
    labels = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "M"]
    names = {(label["pid"], label.get("tid")): label["args"]["name"] for label in labels}
    assert [(names[e["pid"], None], names[e["pid"], e["tid"]], e["ts"], e["dur"]) for e in events] == [
        ("Core 0 (estimated)", "vector", 8, 1),
        ("Core 1 (estimated)", "tensor", 9, 2.5),
    ]


def test_a_merged_bar_spans_its_instructions_and_is_named_after_the_longest(launches):
    spans = tuple(Span(0, "vector", op, *times, "k.py", 1) for op, *times in [("a", 10, 1), ("b", 12, 3), ("c", 16, 2)])
    tracks = lay_out([replace(launches[0], spans=columns_of(spans), latency_us=20)], max_bars=2)
    assert tracks[0, "vector"] == [Bar(10, 18, 6, "b", "k.py", 1, instructions=3)]
