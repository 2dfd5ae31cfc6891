apiVersion: v1
kind: Namespace
metadata:
  name: agor
  labels:
    pod-security.kubernetes.io/enforce: restricted
