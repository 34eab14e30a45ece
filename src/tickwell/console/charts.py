"""The geometry of charts, in percentages of the plot. templates/parts/charts.html draws them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import NamedTuple

from tickwell.console import words

_BAR_SHARE = 0.72
_THINNEST = 1.5
"""One failure among a million successes must still show."""
_LABEL_EVERY_MINUTES = (5, 15, 30, 60, 120, 240, 360, 720, 1440, 2880)
_ROUND_SECONDS = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)


class Series(NamedTuple):
    name: str
    tone: str
    values: Sequence[float | None]
    """None where nothing was measured."""


class Label(NamedTuple):
    at: float
    text: str


class Bar(NamedTuple):
    x: float
    width: float
    y: float
    height: float
    tone: str


class Curve(NamedTuple):
    line: str
    area: str
    tone: str


class Column(NamedTuple):
    """What the pointer meets."""

    x: float
    width: float
    tip: str
    href: str | None = None


@dataclass(frozen=True, slots=True)
class Scale:
    """An axis from zero to a round number, in two steps."""

    top: float
    show: Callable[[float], str]

    def height(self, value: float) -> float:
        return 100 * value / self.top

    def labels(self) -> list[Label]:
        return [Label(100, "0"), Label(50, self.show(self.top / 2)), Label(0, self.show(self.top))]


@dataclass(slots=True)
class Chart:
    y_labels: list[Label]
    x_labels: list[Label]
    columns: list[Column]
    legend: Sequence[Series] = ()
    bars: list[Bar] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)


class Period(NamedTuple):
    """Equal steps of time, as a viewer in `zone` reads them."""

    start: datetime
    step: timedelta
    steps: int
    zone: tzinfo

    def labels(self) -> list[Label]:
        """At round times of the viewer's day."""
        length = self.step * self.steps
        minutes = next(n for n in _LABEL_EVERY_MINUTES if length <= timedelta(minutes=7 * n))
        local = self.start.astimezone(self.zone)
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
        marks = (midnight + timedelta(minutes=n * minutes) for n in range(1440 // minutes + 9))
        return [
            Label(at, f"{mark:%H:%M}" if mark.hour or mark.minute else f"{mark:%a} {mark.day}")
            for mark in marks
            if 3 <= (at := 100 * ((mark - self.start) / length)) <= 97
        ]

    def columns(self, series: Sequence[Series], show: Callable[[float], str]) -> Iterator[Column]:
        for index in range(self.steps):
            start = (self.start + index * self.step).astimezone(self.zone)
            lines = [
                f"{each.name}: {show(value)}"
                for each in series
                if (value := each.values[index]) is not None
            ]
            tip = "\n".join([f"{start:%a %H:%M}", *lines])
            yield Column(100 * index / self.steps, 100 / self.steps, tip)


def count_scale(highest: float) -> Scale:
    return Scale(2 * math.ceil(_round_up(max(highest / 2, 1))), words.compact)


def seconds_scale(highest: float) -> Scale:
    half = max(highest / 2, 0.005)
    if half <= 20:
        return Scale(2 * _round_up(half), words.seconds)
    days = 86_400 * math.ceil(half / 86_400)
    return Scale(2 * next((n for n in _ROUND_SECONDS if n >= half), days), words.seconds)


def stacked_bars(period: Period, series: Sequence[Series]) -> Chart:
    stacks = [[each.values[index] or 0 for each in series] for index in range(period.steps)]
    scale = count_scale(max(map(sum, stacks), default=0))
    columns = list(period.columns(series, words.count))
    chart = Chart(scale.labels(), period.labels(), columns, series)
    for column, stack in zip(columns, stacks, strict=True):
        floor = 100.0
        for each, value in zip(series, stack, strict=True):
            if value:
                chart.bars.append(_bar(column, floor, scale.height(value), each.tone))
                floor = chart.bars[-1].y
    return chart


def curves(period: Period, series: Sequence[Series], scale_for: Callable[[float], Scale]) -> Chart:
    scale = scale_for(max((value or 0 for each in series for value in each.values), default=0))
    chart = Chart(scale.labels(), period.labels(), list(period.columns(series, scale.show)), series)
    chart.curves = [_curve(each, chart.columns, scale) for each in series]
    return chart


class Duration(NamedTuple):
    seconds: float
    tone: str
    label: str
    tip: str
    href: str


def duration_bars(durations: Sequence[Duration], places: int) -> Chart:
    """A bar for each run, oldest first and ending at the right edge."""
    scale = seconds_scale(max((each.seconds for each in durations), default=0))
    chart = Chart(scale.labels(), [], [])
    width = 100 / places
    for place, each in enumerate(durations, places - len(durations)):
        column = Column(place * width, width, each.tip, each.href)
        chart.columns.append(column)
        chart.bars.append(_bar(column, 100, scale.height(each.seconds), each.tone))
        if (places - place) % (places // 5) == 3:
            chart.x_labels.append(Label(column.x + width / 2, each.label))
    return chart


def _bar(column: Column, floor: float, height: float, tone: str) -> Bar:
    height = max(height, _THINNEST)
    margin = column.width * (1 - _BAR_SHARE) / 2
    return Bar(column.x + margin, column.width * _BAR_SHARE, floor - height, height, tone)


def _curve(series: Series, columns: Sequence[Column], scale: Scale) -> Curve:
    """The line breaks where nothing was measured."""
    line = area = ""
    pairs = zip(columns, series.values, strict=True)
    for measured, stretch in groupby(pairs, lambda pair: pair[1] is not None):
        if measured:
            points = [(c.x + c.width / 2, 100 - scale.height(value or 0)) for c, value in stretch]
            if len(points) == 1:  # a dash across its step, since a dot is too small to see
                ((x, y),), half = points, columns[0].width / 2
                points = [(x - half, y), (x + half, y)]
            path = "L".join(f"{x:.2f} {y:.2f}" for x, y in points)
            line += f"M{path}"
            area += f"M{path}V100H{points[0][0]:.2f}Z"
    return Curve(line, area, series.tone)


def _round_up(value: float) -> float:
    magnitude = 10.0 ** math.floor(math.log10(value))
    return next(n * magnitude for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * magnitude >= value)
