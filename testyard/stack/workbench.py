"""Becomes the Streamlit server that shows the workbench."""

import os
import sys
from typing import NoReturn

from testyard.settings import Settings
from testyard.stack.embedded_airflow import package_folder


def serve(settings: Settings, host: str, port: int) -> NoReturn:
    options = {
        "server.address": host,
        "server.port": port,
        "server.headless": "true",
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": "false",
    }
    command = [sys.executable, "-m", "streamlit", "run", str(package_folder("streamlit_app") / "app.py")]
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.execve(sys.executable, [*command, *flags], {**os.environ, **settings.environment()})
