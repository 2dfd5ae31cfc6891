# acq adds the kits chosen with "acq configure" to every sandbox, unless ACQ_EXTRA_KITS names another. This is that other.
schemaVersion: "hybrid/v1"
kind: mixin
name: agor-no-extras
displayName: No extra kits
description: Does nothing.
