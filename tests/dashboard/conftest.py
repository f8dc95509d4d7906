"""A real browser and a real server. The tests of one file share the server, and each starts with an empty store."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks import browser
from kernels.storage import store
from tests.dashboard.driving import new_page
from tests.support import missing, wait_for

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def chromium():
    """Without a window, an emulated GPU and optimising compilers, a page takes over a third less CPU time."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium-headless-shell") or browser.chromium_path()
    if not path:
        missing("browser", "install Chromium, or set CHROMIUM to its path")
    with browser.chromium(path, ["--disable-gpu", "--js-flags=--no-turbofan --no-maglev"]) as opened:
        yield opened


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dashboard")


@pytest.fixture(autouse=True)
def home(folder, monkeypatch):
    monkeypatch.setenv("KERNELRACE_HOME", str(folder / "store"))
    yield folder / "store"
    for run in filter(None, map(store.find, store.run_ids())):
        run.ask_to_stop()
        wait_for(lambda run=run: not run.active_task())
    for name in ("runs", "drafts", "suites"):
        shutil.rmtree(folder / "store" / name, ignore_errors=True)


@pytest.fixture(scope="module")
def shared_server(folder):
    with pytest.MonkeyPatch.context() as patch, (folder / "server.log").open("wb") as log:
        patch.setenv("KERNELRACE_HOME", str(folder / "store"))
        patch.setenv("PYTHONUNBUFFERED", "1")
        with browser.serve(log=log) as served:
            yield served


@pytest.fixture
def server(shared_server, folder):
    with (folder / "server.log").open() as log:
        log.read()
        yield shared_server
        assert "Traceback" not in log.read()


@pytest.fixture
def page(chromium, server):
    page, requested, errors = new_page(chromium, server), [], []
    page.context.on("request", lambda request: requested.append(request.url))
    page.context.on("weberror", lambda each: errors.append(each.error))
    yield page
    page.context.close()
    assert [url for url in requested if url.startswith("http") and not url.startswith(server.url)] == []
    assert errors == []
