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
          # Short looks: one long wait keeps a transaction open, whose lock blocks the migration on MySQL.
          command: [catatonit, -g, --, sh, -c]
          args: ["until airflow db check-migrations --migration-wait-timeout 1; do sleep 10; done"]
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
