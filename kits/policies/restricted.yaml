# The agent may build and provision, but may neither push nor list images. Use it with: --policy restricted
version: 1
network_policies:
  builder:
    endpoints:
      - host: host.openshell.internal
        port: 9090
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: /healthz }
          - allow: { method: POST, path: /build }
          - allow: { method: GET, path: /jobs/* }
          - allow: { method: GET, path: /jobs/*/log }
          - allow: { method: POST, path: /jobs/*/cancel }
  provisioner:
    endpoints:
      - host: host.openshell.internal
        port: 9091
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: /healthz }
          - allow: { method: POST, path: /repo/provision }
          - allow: { method: GET, path: /repo/status/* }
