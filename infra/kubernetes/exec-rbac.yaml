# Only for a scope with `instances.probe: exec`, or whose pods have sidecars that may hold work. It allows any command in
# any pod that the binding covers, so prefer a RoleBinding in each namespace that needs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-exec
rules:
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-exec
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-exec }
subjects:
  - { kind: ServiceAccount, name: lastcall, namespace: lastcall }
  - { kind: Group, name: lastcall, apiGroup: rbac.authorization.k8s.io }
