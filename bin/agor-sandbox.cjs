#!/bin/sh
':' //; export AGOR_NOHUP=1; trap 'unset AGOR_NOHUP' HUP; kill -HUP $$; trap '' HUP; exec node -- "$0" "$@"
// To sh the line above starts Node, and to Node it does nothing. Without "--", Node takes our --env-file for its own.
// sh cannot trap a signal that its caller ignored, so the variable stays set only under nohup.
// CommonJS, like the bundle: Node's ES module loader would add a third to the start-up of every launch.
const main = `${__dirname}/../dist/main.cjs`;

if (require('node:fs').existsSync(main)) {
  require(main);
} else {
  console.error('agor-sandbox: this checkout is not built. Run "npm run setup" in it.');
  process.exitCode = 3;
}
