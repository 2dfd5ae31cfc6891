# Every route of the builder and the provisioner. Use it with: --policy full-access
# --allow-registry and --allow-repo still say where images may go and which repositories may be cloned.
version: 1
network_policies:
  builder:
    endpoints:
      - host: host.openshell.internal
        port: 9090
        protocol: rest
        enforcement: enforce
        access: full
  provisioner:
    endpoints:
      - host: host.openshell.internal
        port: 9091
        protocol: rest
        enforcement: enforce
        access: full
