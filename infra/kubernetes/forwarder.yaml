# Runs `lastcall forward`, which watches pods and puts their changes on EventBridge. It cannot probe or delete.
# Set the image, the role and the config below. The role needs events:PutEvents and events:DescribeEventBus.
apiVersion: v1
kind: Namespace
metadata:
  name: lastcall
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall-forwarder
  namespace: lastcall
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/lastcall-forwarder
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-forwarder
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-forwarder
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-forwarder }
subjects:
  - { kind: ServiceAccount, name: lastcall-forwarder, namespace: lastcall }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-forwarder
  namespace: lastcall
data:
  # The stack's own selection, with no context or eks block: the pod's service account is used.
  lastcall.yml: |
    stack: lastcall
    scopes:
      - name: pods
        kubernetes: { namespaces: ['*'], jumpPods: true, instances: true }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastcall-forwarder
  namespace: lastcall
spec:
  # Events only speed checks up, so a gap or an overlap during a rollout does no harm.
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: lastcall-forwarder }
  template:
    metadata:
      labels: { app.kubernetes.io/name: lastcall-forwarder }
    spec:
      serviceAccountName: lastcall-forwarder
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: forwarder
          # Your own build: docs/how-to/watch-kubernetes.md has the Dockerfile.
          image: registry.example.com/lastcall:0.1.0
          command: [lastcall, forward, --config, /etc/lastcall/lastcall.yml]
          env:
            - { name: AWS_REGION, value: us-east-1 }
          resources:
            requests: { cpu: 20m, memory: 192Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/lastcall, readOnly: true }
      volumes:
        - name: config
          configMap: { name: lastcall-forwarder }
