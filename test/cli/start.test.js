import { readdirSync, rmSync, truncateSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { PROJECT, read, WITHOUT_TAP, write } from '../support/world.js';

const { compiledFile } = createRequire(import.meta.url)(join(PROJECT, 'dist/start.cjs'));
const { version } = JSON.parse(read(join(PROJECT, 'package.json')));

async function node(cwd, ...args) {
  const [program, ...rest] = [...WITHOUT_TAP, process.execPath, ...args];
  return (await execa(program, rest, { cwd })).stdout;
}

t.test('V8 takes the code that the build compiled, for every bundle', async (t) => {
  const bundles = readdirSync(join(PROJECT, 'dist')).filter((name) => name.endsWith('.cjs'));
  const script = `const { scriptOf } = require('./start.cjs');
    process.argv.slice(1).filter((name) => scriptOf(name).cachedDataRejected === false).join()`;
  t.ok(bundles.includes('main.cjs'));
  t.equal(await node(join(PROJECT, 'dist'), '-p', script, ...bundles), bundles.join());
});

t.test('the bundle decides what runs, whatever has become of its compiled code', async (t) => {
  const copy = t.testdir();
  await execa('cp', ['-a', 'bin', 'dist', copy], { cwd: PROJECT });
  const main = join(copy, 'dist/cli.dispatch.cjs');
  const printed = (...flags) => node(copy, ...flags, 'bin/agor-sandbox.cjs', '--version');
  t.equal(await printed('--max-old-space-size=500'), version, 'V8 has other flags');

  truncateSync(compiledFile(join(copy, 'dist/zod.cjs')), 5000);
  t.equal(await printed(), version, 'it is cut short');

  const edited = version.replace(/^\d/, 'x');
  write(main, read(main).replace(`"${version}"`, `"${edited}"`));
  t.equal(await printed(), edited, 'an edit kept the length');

  rmSync(join(copy, 'dist/compiled'), { recursive: true });
  t.equal(await printed(), edited, 'it is gone');
});
