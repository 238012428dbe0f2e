"""A student's first minutes, in real JupyterLab and a real browser."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.lessons


@pytest.fixture
def chromium():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("SRBOOK_NO_SKIPS") else pytest.skip)("chromium is not on the PATH")
    return shutil.which("chromium")


@pytest.fixture
def lab(chromium, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "jupyter_server_config.py").write_text(
        "c.ServerApp.allow_root = True\nc.LabApp.news_url = None\n"
        "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'\nc.LabApp.extension_manager = 'readonly'"
    )
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"JUPYTER_TOKEN": "test", "JUPYTER_CONFIG_DIR": str(tmp_path), "SRBOOK_OFFLINE": "1"}
    command = [
        Path(sys.executable).with_name("srbook"),
        "lab",
        tmp_path / "book",
        "--no-browser",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def test_a_lesson_runs_and_a_control_changes_the_picture(lab, chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(
            viewport={"width": 1400, "height": 9000}
        )  # tall, since only cells in view are drawn
        page.set_default_timeout(120_000)
        page.goto(f"{lab}/lab/tree/lessons/01_resolution_and_metrics.ipynb?token=test")
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        expect(page.locator(".jp-OutputArea-output").get_by_text("Not tried yet")).to_have_count(
            3, timeout=120_000
        )

        picture = page.locator(".widget-image").nth(1)
        before, scores = picture.screenshot(), page.get_by_text("bicubic: ").last.inner_text()
        page.locator(".widget-slider", has_text="grain").locator(".noUi-base").click()
        expect(page.get_by_text("bicubic: ").last).not_to_have_text(scores, timeout=60_000)
        page.get_by_text("| Idle").wait_for()
        assert any(picture.screenshot() != before for _ in range(10))
        assert not page.locator('[data-mime-type="application/vnd.jupyter.error"]').count()
