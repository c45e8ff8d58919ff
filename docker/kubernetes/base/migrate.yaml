# A Job cannot be changed, so these remove themselves to make way for the next release's.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: testyard
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: testyard
          args: [migrate]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: airflow-migrate
  namespace: testyard
  labels: {app.kubernetes.io/component: airflow}
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: testyard-airflow
          args: [db, migrate]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
