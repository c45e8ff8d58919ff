"""Machines reached over SSH. OpenSSH reads the configuration, and paramiko speaks the protocol."""
