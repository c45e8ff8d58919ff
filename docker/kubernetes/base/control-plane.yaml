apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: testyard
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api}
    spec:
      containers:
        - name: main
          image: testyard
          args: [api, --host, 0.0.0.0, --port, "8470"]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: 8470}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: 8470}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: 8470}
            timeoutSeconds: 15
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: testyard}
spec:
  selector: {app.kubernetes.io/name: api}
  ports: [{name: http, port: 8470}]
---
# A browser's session lives in one process, so more replicas need an ingress with sticky sessions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: workbench
  namespace: testyard
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: workbench}
  template:
    metadata:
      labels: {app.kubernetes.io/name: workbench}
    spec:
      containers:
        - name: main
          image: testyard
          args: [workbench, --host, 0.0.0.0, --port, "8501"]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /_stcore/health, port: 8501}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /_stcore/health, port: 8501}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /_stcore/health, port: 8501}
            timeoutSeconds: 15
---
apiVersion: v1
kind: Service
metadata: {name: workbench, namespace: testyard}
spec:
  selector: {app.kubernetes.io/name: workbench}
  ports: [{name: http, port: 8501}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: testyard
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: worker}
    spec:
      serviceAccountName: worker
      containers:
        - name: main
          image: testyard
          args: [worker, --heartbeat, /tmp/heartbeat]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 4Gi}
          startupProbe:
            exec: {command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          livenessProbe:
            exec: {command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
