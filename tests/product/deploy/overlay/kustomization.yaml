# Fits the example site to the local cluster. Only images, addresses, sizes and the volume may differ.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../site]

images:
  - {name: registry.example.com/testyard, newName: localhost/testyard-control-plane, newTag: dev}
  - {name: registry.example.com/testyard-airflow, newName: localhost/testyard-airflow, newTag: dev}
  - {name: registry.example.com/testyard-runner, newName: localhost/testyard-runner, newTag: dev}

replicas:
  - {name: api, count: 1}

# The cluster has no DNS, so services get fixed addresses.
patches:
  - patch: "{apiVersion: v1, kind: Service, metadata: {name: api, namespace: testyard}, spec: {clusterIP: 10.96.0.10}}"
  - patch: "{apiVersion: v1, kind: Service, metadata: {name: workbench, namespace: testyard}, spec: {clusterIP: 10.96.0.11}}"
  - patch: "{apiVersion: v1, kind: Service, metadata: {name: airflow-api, namespace: testyard}, spec: {clusterIP: 10.96.0.12}}"

configMapGenerator:
  - name: environment
    namespace: testyard
    behavior: merge
    literals:
      - TESTYARD_AGENT__CLUSTER__API_URL=http://10.96.0.10:8470
      - TESTYARD_WORKBENCH_URL=http://10.96.0.11:8501
      - TESTYARD_AIRFLOW__URL=http://10.96.0.12:8080
      - AIRFLOW__CORE__EXECUTION_API_SERVER_URL=http://10.96.0.12:8080/execution/
      - TESTYARD_AGENT__CLUSTER__PROFILES__DEFAULT__CPU=200m
