# An example to edit: your images, addresses and configuration.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../base]

images:
  - {name: testyard, newName: registry.example.com/testyard, newTag: "1"}
  - {name: testyard-airflow, newName: registry.example.com/testyard-airflow, newTag: "1"}
  - {name: testyard-runner, newName: registry.example.com/testyard-runner, newTag: "1"}

# A change to either of these restarts the pods.
configMapGenerator:
  - name: config
    namespace: testyard
    files: [testyard.yaml]
  - name: environment
    namespace: testyard
    behavior: merge
    literals:
      - TESTYARD_WORKBENCH_URL=http://127.0.0.1:8501
      - TESTYARD_API_URL=http://127.0.0.1:8470
      - TESTYARD_AIRFLOW__PUBLIC_URL=http://127.0.0.1:8080
      - AIRFLOW__API__BASE_URL=http://127.0.0.1:8080
