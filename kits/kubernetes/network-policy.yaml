# All of a sandbox's traffic travels in "kubectl exec", so its pod needs no network, not even DNS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: agor-sandbox
  policyTypes: [Ingress, Egress]
