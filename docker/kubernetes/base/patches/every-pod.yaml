# What all of Testyard's and Airflow's pods have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          envFrom:
            - configMapRef: {name: environment}
            - secretRef: {name: testyard}
          volumeMounts:
            - {name: home, mountPath: /var/lib/testyard}
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/testyard/config}
            - {name: suites, mountPath: /etc/testyard/suites}
            - {name: plans, mountPath: /etc/testyard/plans}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: home}}
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: config}}
        - {name: suites, configMap: {name: suites, optional: true}}
        - {name: plans, configMap: {name: plans, optional: true}}
