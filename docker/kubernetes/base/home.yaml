# TESTYARD_HOME, which every pod shares. Its file system needs flock and hard links.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: home, namespace: testyard}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
