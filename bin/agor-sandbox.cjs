#!/bin/sh
':' //; exec node -- "$0" "$@"
// Without "--", Node takes our --env-file for its own. To sh the line above starts Node, and to Node it does nothing.
// CommonJS, like the bundles: Node's ES module loader would add a third to the start-up of every launch.
const main = `${__dirname}/../dist/main.cjs`;

if (require('node:fs').existsSync(main)) {
  require(main);
} else {
  console.error('agor-sandbox: this checkout is not built. Run "npm run setup" in it.');
  process.exitCode = 3;
}
