# kubectl apply -k kits/kubernetes
# The shared volume is yours to add: a ReadWriteMany claim in this namespace. docs/guides/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agor
resources:
  - namespace.yaml
  - rights.yaml
  - network-policy.yaml
  - quota.yaml
