"""What a model's run has beyond any other: its recipes, and its layers."""

import functools
from collections.abc import Callable

import streamlit as st

from kernels.analysis import recipes
from kernels.commands import links
from kernels.common import units
from kernels.common.errors import Refused
from kernels.common.messages import OUTSIDE
from kernels.common.work import OPTIMIZER
from kernels.report import real_calls, recipe_captions, tables, text
from kernels.runner.planning import plan
from kernels.schema.records import Layer
from kernels.storage import drafts
from kernels.subjects import layers
from pages.parts import fields, tab, widgets
from pages.parts.view import Seen

_MOST_LAYERS_OFFERED = 60
_CODE_PIXELS = 270
_TEXTS_ABREAST = 3


class _Chosen(dict[str, int]):
    """By run: the layer that the menu shows."""


def show_recipes(seen: Seen) -> None:
    result = seen.result
    found = recipes.recipes_at(result, seen.case)
    if not found:
        is_due = result.run.state.active
        lacking = "No recipe was confirmed. The code of all that was tried is at the foot of the page."
        st.caption("The recipe comes once the best have been timed again." if is_due else lacking)
        return
    kinds = st.tabs(list(map(recipe_captions.kind, found)))
    for kind, recipe in zip(kinds, found, strict=True):
        with kind, st.container(gap="xsmall"):
            widgets.caption(f"`{recipe.point.line.variant}`: {recipe_captions.about(result, recipe)}")
            code = recipe.entrant.source
            st.code(code, height=_CODE_PIXELS if code.count("\n") > 12 else "content", wrap_lines=True)
            widgets.caption(recipe_captions.how_to_paste(recipe))


def show_call(seen: Seen) -> None:
    if told := real_calls.outside(seen.result, seen.case):
        widgets.caption(told)
    # Variants that write the same text share a column.
    writers: dict[str, list[str]] = {}
    for row in real_calls.texts(seen.result, seen.case):
        writers.setdefault(row["Text"], []).append(row["Variant"])
    if writers:
        st.markdown("**What each writes**")
        shown = list(writers.items())
        for first in range(0, len(shown), _TEXTS_ABREAST):
            columns = st.columns(min(len(shown), _TEXTS_ABREAST))
            for column, (written, names) in zip(columns, shown[first:], strict=False):
                column.code(written, language=None, wrap_lines=True)
                column.caption(text.markdown("; ".join(names)))


def _race(here: tab.Tab, seen: Seen, layer: Layer) -> None:
    result, file = seen.result, seen.result.request.model
    assert file
    params, dtype = result.cases[seen.case], result.request.dtype_at(result.cases[seen.case])
    if request := layers.as_experiment(layer, params, dtype):
        here.go("explore", links.to_query(plan.complete(request)))
    elif comparison := layers.as_comparison(layer, file, params, dtype):
        drafts.save(draft := drafts.Draft.of(comparison))
        here.go("playground", {"draft": [draft.id]})
    else:
        raise Refused("This layer's code came from Python, and is not stored. Pass the layer itself to speed_up.")


def race_button(seen: Seen, layer: Callable[[], Layer]) -> None:
    """`layer` is asked at the click, since a menu's choice may arrive together with that."""
    here = tab.current()
    fields.button("Race this layer", lambda: _race(here, seen, layer()), icon=":material/speed:")


def show_layers(seen: Seen) -> None:
    here, shares = tab.current(), recipes.layers(seen.result, seen.case)
    shares = [each for each in shares if each.layer.name not in (recipes.REST, OUTSIDE, OPTIMIZER)][
        :_MOST_LAYERS_OFFERED
    ]
    if shares:
        chosen, name = here.state(_Chosen), f"layer-{seen.folder.id}-{seen.case}"
        names = [
            f"{each.name} · {each.kind} on {units.shape_list(each.shapes)} · {share:.1%}" for each, share in shares
        ]
        with widgets.row(gap="xsmall"):
            pick = functools.partial(chosen.__setitem__, name)
            look = {"options": range(len(names)), "format_func": names.__getitem__, "label_visibility": "collapsed"}
            fields.field(st.selectbox, "Layer", name, chosen.get(name, 0), pick, **look)  # type: ignore[arg-type]
            race_button(seen, lambda: shares[chosen.get(name, 0)].layer)
    widgets.table(tables.layers(seen.result, seen.case))
