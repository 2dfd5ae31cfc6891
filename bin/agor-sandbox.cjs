#!/usr/bin/env node
// CommonJS, like the bundles: Node's ES module loader would add a third to the start-up of every launch.
const main = `${__dirname}/../dist/main.cjs`;

if (require('node:fs').existsSync(main)) {
  require(main);
} else {
  console.error('agor-sandbox: this checkout is not built. Run "npm run setup" in it.');
  process.exitCode = 3;
}
