# Airflow's pods get its secrets too. This list replaces the common one.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          envFrom:
            - configMapRef: {name: environment}
            - secretRef: {name: testyard}
            - secretRef: {name: airflow}
