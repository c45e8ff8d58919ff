# Who may do what with the agents' pods, what those pods may reach, and their image on every node.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pod-launcher, namespace: testyard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: launch-pods, namespace: testyard-agents}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: launch-pods, namespace: testyard-agents}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launch-pods}
subjects: [{kind: ServiceAccount, name: pod-launcher, namespace: testyard}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: worker, namespace: testyard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: delete-orphans, namespace: testyard-agents}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: delete-orphans, namespace: testyard-agents}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: delete-orphans}
subjects: [{kind: ServiceAccount, name: worker, namespace: testyard}]
---
# Nothing comes in. A model on a private address needs a policy of its own, which adds to this one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: runners, namespace: testyard-agents}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: testyard}
          podSelector:
            matchLabels: {app.kubernetes.io/name: api}
      ports: [{port: 8470}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
---
# Machines wait while a diagnosis starts, so its image is already on the node. An image in use is never collected.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pre-pull, namespace: testyard-agents}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pre-pull}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pre-pull}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: testyard-runner
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
