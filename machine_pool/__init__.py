"""Pools of test machines: fair admission, all-or-nothing reservation, holds, health and drivers."""
