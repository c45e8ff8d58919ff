"""Becomes the Streamlit server that shows the workbench."""

import os
import sys
from typing import NoReturn

from testyard.core.settings import Settings
from testyard.stack.embedded_airflow import package_folder

OPTIONS = {
    "server.headless": "true",
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": "false",
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "type",
    "client.showErrorLinks": "false",
    "runner.magicEnabled": "false",
    # A full collection after every click costs more than drawing the page.
    "runner.postScriptGC": "false",
}


def serve(settings: Settings, host: str, port: int) -> NoReturn:
    folder = package_folder("streamlit_app")
    options = {
        **OPTIONS,
        "server.address": host,
        "server.port": port,
        "theme.base": folder / "assets/theme.toml",
    }
    # -P: a module in the folder where the command was typed must not stand in for a library.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(folder / "server.py")]
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.execve(sys.executable, [*command, *flags], {**os.environ, **settings.environment()})
