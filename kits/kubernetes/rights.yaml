# The launcher's login. The pods themselves get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launcher
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Only an event says why a Job may not make its pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: launcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: launcher
subjects:
  - kind: ServiceAccount
    name: launcher
