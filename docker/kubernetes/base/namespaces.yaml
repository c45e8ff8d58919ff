apiVersion: v1
kind: Namespace
metadata:
  name: testyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Whoever makes pods can read their namespace's Secrets, so the agents have one to themselves.
apiVersion: v1
kind: Namespace
metadata:
  name: testyard-agents
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
