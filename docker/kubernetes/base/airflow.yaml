apiVersion: apps/v1
kind: Deployment
metadata:
  name: airflow-api
  namespace: testyard
  labels: {app.kubernetes.io/component: airflow}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: airflow-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airflow-api}
    spec:
      containers:
        - name: main
          image: testyard-airflow
          args: [api-server]
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /api/v2/version, port: 8080}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /api/v2/version, port: 8080}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /api/v2/version, port: 8080}
            timeoutSeconds: 15
---
apiVersion: v1
kind: Service
metadata: {name: airflow-api, namespace: testyard}
spec:
  selector: {app.kubernetes.io/name: airflow-api}
  ports: [{name: http, port: 8080}]
---
# Tasks run here, as processes of the LocalExecutor.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airflow-scheduler
  namespace: testyard
  labels: {app.kubernetes.io/component: airflow}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: airflow-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airflow-scheduler}
    spec:
      serviceAccountName: pod-launcher
      containers:
        - name: main
          image: testyard-airflow
          args: [scheduler, --skip-serve-logs]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 8Gi}
          startupProbe:
            httpGet: {path: /health, port: 8974}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /health, port: 8974}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airflow-triggerer
  namespace: testyard
  labels: {app.kubernetes.io/component: airflow}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: airflow-triggerer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airflow-triggerer}
    spec:
      containers:
        - name: main
          image: testyard-airflow
          args: [triggerer, --skip-serve-logs]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 4Gi}
          livenessProbe:
            exec: {command: [airflow, jobs, check, --job-type, TriggererJob, --local]}
            initialDelaySeconds: 600
            periodSeconds: 300
            timeoutSeconds: 120
            failureThreshold: 2
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airflow-dag-processor
  namespace: testyard
  labels: {app.kubernetes.io/component: airflow}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: airflow-dag-processor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airflow-dag-processor}
    spec:
      containers:
        - name: main
          image: testyard-airflow
          args: [dag-processor]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          livenessProbe:
            exec: {command: [airflow, jobs, check, --job-type, DagProcessorJob, --local]}
            initialDelaySeconds: 600
            periodSeconds: 300
            timeoutSeconds: 120
            failureThreshold: 2
