from tests.support.forge_servers import forge_server

__all__ = ["forge_server"]
