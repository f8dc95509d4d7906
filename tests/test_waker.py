from pages.parts import waker
from tests.support import wait_for


def test_a_check_that_raises_wakes_its_own_page_and_the_others_are_still_watched(monkeypatch):
    shown, version = [], {"other": 0}
    monkeypatch.setattr(waker, "served", lambda path: path)
    monkeypatch.setattr(waker, "component", lambda name: lambda data, **_: shown.append(data))
    waker.redraw_on_change("other", lambda: version["other"], 0)
    waker.redraw_on_change("broken", lambda: 1 / 0, 0)
    awaited = shown[0]["url"]
    wait_for(lambda: awaited.read_text() == shown[0]["token"])
    version["other"] = 1
    assert wait_for(lambda: awaited.read_text() == "")
