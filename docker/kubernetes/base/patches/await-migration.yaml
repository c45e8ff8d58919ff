# Airflow exits if its database is not ready.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        - name: await-migration
          image: testyard-airflow
          args: [db, check-migrations, --migration-wait-timeout, "900"]
          envFrom:
            - secretRef: {name: airflow}
          env:
            - {name: AIRFLOW__LOGGING__BASE_LOG_FOLDER, value: /tmp/logs}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
