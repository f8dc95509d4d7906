"""The Why view: before and after, what each step changed, what is left, and what stops the compiler."""

import functools

import streamlit as st

from kernels.analysis import before_after, gains, recipes
from kernels.analysis.before_after import Pair
from kernels.common import units, work
from kernels.common.messages import OUTSIDE
from kernels.report import why_view
from kernels.schema.records import Layer
from pages.parts import fields, model_result, result_details, widgets
from pages.parts.chart import chart
from pages.parts.view import Seen


def _layer_behind(seen: Seen, kind: str) -> Layer | None:
    """The longest that does this kind of work, or else the longest."""
    shares = recipes.layers(seen.result, seen.case)
    layers = [each.layer for each in shares if each.layer.name not in (recipes.REST, OUTSIDE, work.OPTIMIZER)]
    return next((each for each in layers if work.kind_of_layer(each.kind) == kind), next(iter(layers), None))


def _heading(words: str, told: list[str]) -> None:
    if told:
        st.markdown("  \n".join([f"**{words}**", *map(widgets.prose, told)]))


def _beside_the_chart(seen: Seen, pair: Pair) -> None:
    result = seen.result
    _heading("What each step changed", why_view.touched(result, pair))
    _heading("What is left", [gains.what_is_left(result, pair)])
    layer = _layer_behind(seen, gains.left(result, pair).kinds[0])
    if layer:
        with widgets.row(gap="xsmall"):
            model_result.race_button(seen, lambda: layer)
            st.caption(widgets.prose(f"{units.quoted(layer.name)} ({layer.kind})"), width="content")
    _heading("What stops the compiler", why_view.stops_in_brief(result, seen.case))


def _menu(seen: Seen, pair: Pair) -> None:
    labels = [seen.result.label(each.last.point.line) for each in before_after.pairs(seen.result, seen.case)]
    if labels[1:]:
        choose, now = functools.partial(setattr, seen.chosen, "explained"), seen.result.label(pair.last.point.line)
        look = {"options": labels, "format_func": "Explain: {}".format, "label_visibility": "collapsed", "width": 420}
        fields.field(st.selectbox, "Explain", f"why-{seen.folder.id}-{seen.case}", now, choose, **look)  # type: ignore[arg-type]


def show_chart(seen: Seen) -> None:
    pair = why_view.chosen(seen.result, seen.case, seen.view.explained)
    with st.container():
        if pair and pair.after:
            st.markdown(widgets.prose(gains.gain(seen.result, pair)))
    bars, words = st.container(key="bars-and-recipes").columns([3, 2])
    with bars:
        chart(seen.figure(), "result-chart", seen.file_name())
    with words, st.container(gap="xsmall"):
        if pair:
            _beside_the_chart(seen, pair)
    widgets.table(why_view.stops(seen.result, seen.case))


def show_details(seen: Seen) -> None:
    pair = why_view.chosen(seen.result, seen.case, seen.view.explained)
    with widgets.row(gap="xsmall"):
        if pair:
            _menu(seen, pair)
        result_details.download(seen, "trace")
        result_details.explain_button(seen, "Explain the next fastest", "explain-more")
    if pair:
        widgets.table(why_view.operators(pair))
        widgets.caption(gains.distortion(seen.result, pair))
