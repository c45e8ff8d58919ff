# All of Testyard but what is particular to a site, which ../site adds. See docs/guides/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespaces.yaml
  - home.yaml
  - migrate.yaml
  - control-plane.yaml
  - airflow.yaml
  - agents.yaml

patches:
  - path: patches/every-pod.yaml
    target: {namespace: testyard, kind: Deployment|Job}
  - path: patches/airflow.yaml
    target: {labelSelector: app.kubernetes.io/component=airflow}
  - path: patches/await-migration.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component=airflow}
  - path: patches/ssh.yaml
    target: {kind: Deployment, name: worker|airflow-scheduler|airflow-triggerer}
  - patch: |-
      - {op: replace, path: /spec/template/spec/automountServiceAccountToken, value: true}
    target: {kind: Deployment, name: worker|airflow-scheduler}

configMapGenerator:
  - name: environment
    namespace: testyard
    literals:
      - TESTYARD_SUITES=["/etc/testyard/suites"]
      - TESTYARD_PLANS=["/etc/testyard/plans"]
      - TESTYARD_AIRFLOW__URL=http://airflow-api.testyard:8080
      - TESTYARD_AGENT__CLUSTER__NAMESPACE=testyard-agents
      - TESTYARD_AGENT__CLUSTER__API_URL=http://api.testyard:8470
      - TESTYARD_AGENT__CLUSTER__PROFILES__DEFAULT__IMAGE=testyard-runner
      - AIRFLOW__CORE__MP_START_METHOD=fork
      - AIRFLOW__CORE__EXECUTION_API_SERVER_URL=http://airflow-api.testyard:8080/execution/

configurations: [runner-image.yaml]
