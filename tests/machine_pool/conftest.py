from tests.support.sshd import ssh_lab  # noqa: F401
