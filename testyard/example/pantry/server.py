"""A replica, served over XML-RPC."""

import os
from pathlib import Path
from xmlrpc.server import SimpleXMLRPCServer

from pantry.store import Pantry


def main() -> None:
    port = int(os.environ["PORTS"].split()[int(os.environ["TESTYARD_INDEX"])])
    with SimpleXMLRPCServer((os.environ["TESTYARD_ADDRESS"], port), allow_none=True) as server:
        server.register_instance(Pantry())
        Path("listening").touch()
        server.serve_forever()
