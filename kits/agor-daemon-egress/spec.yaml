# The template of the kit that agor-sandbox renders for each sandbox. It replaces the allow list, and adds to the rest.
# acq reads kits with awk, so keep the block style, and put no comment after a value.
schemaVersion: "hybrid/v1"
kind: mixin
name: agor-daemon-egress
displayName: Agor daemon egress
description: Lets one Agor task reach its gate, which filters the daemon, and the hosts that its agent needs.

caps:
  network:
    allow:
      - "host.docker.internal:3030"

commands:
  - phase: install
    user: "0"
    description: On msb, acq exec exits 1 with no output unless this file exists
    command:
      - sh
      - -c
      - |
        mkdir -p /var/lib/acq && touch /var/lib/acq/ssh-auth-sock

agentContext: |
  You run in a sandbox that is removed when this task ends. Only your working directory and its git history are kept.
  The network is closed apart from a list of allowed hosts. If one that you need is refused, tell the user its name.
