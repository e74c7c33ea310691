# Runs `lifecycle watch kubernetes` in its own cluster, with the rights to list and watch and no others.
# Build the image from the project's Dockerfile, and set LIFECYCLE_KAFKA or LIFECYCLE_CLICKHOUSE below.
apiVersion: v1
kind: Namespace
metadata: {name: lifecycle}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watcher, namespace: lifecycle}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lifecycle-watcher}
rules:
  - {apiGroups: [""], resources: [pods, nodes, events], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lifecycle-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lifecycle-watcher}
subjects:
  - {kind: ServiceAccount, name: watcher, namespace: lifecycle}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: watcher, namespace: lifecycle}
spec:
  replicas: 1
  selector:
    matchLabels: {app: lifecycle-watcher}
  template:
    metadata:
      labels: {app: lifecycle-watcher}
    spec:
      serviceAccountName: watcher
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: watcher
          image: registry.example.com/lifecycle
          args: [watch, kubernetes, --slot, cpu=100m]
          env:
            - {name: LIFECYCLE_KAFKA, value: "kafka:9092"}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: home, mountPath: /home/lifecycle}
  # The watcher keeps its place here, so that it carries on after a restart.
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
