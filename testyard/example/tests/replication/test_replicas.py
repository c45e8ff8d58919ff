import os
from xmlrpc.client import ServerProxy

import pytest


@pytest.mark.parametrize("key", ["salt", "pepper", "thyme"])
def test_every_replica_keeps_a_write(key):
    places = zip(os.environ["TESTYARD_HOSTS_REPLICA"].split(), os.environ["PORTS"].split(), strict=True)
    replicas = [ServerProxy(f"http://{address}:{port}") for address, port in places]
    for replica in replicas:
        replica.put(key, "a pinch")
    assert [replica.get(key) for replica in replicas] == ["a pinch", "a pinch"]
