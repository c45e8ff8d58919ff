# Lets `images` rename the runner in Testyard's settings too, so that pods use the image that was pre-pulled.
images:
  - {kind: ConfigMap, path: data/TESTYARD_AGENT__CLUSTER__PROFILES__DEFAULT__IMAGE}
