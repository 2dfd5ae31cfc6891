// npm run bench [-- NAME...]: prints each speed target beside what this host measures, and exits 1 if one is missed.
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';

const ALL = ['launch', 'work', 'checkpoints', 'upkeep', 'round-trip', 'throughput', 'floods', 'first-token'];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : ALL;

// What is measured is the package, installed as a user would install it.
const prefix = realpathSync(mkdtempSync(join(tmpdir(), 'agor-bench-')));
process.on('exit', () => rmSync(prefix, { recursive: true, force: true }));
const packed = await execa('npm', ['pack', '--pack-destination', prefix], {
  cwd: join(import.meta.dirname, '..', '..'),
});
await execa('npm', ['install', '--global', '--prefix', prefix, join(prefix, packed.stdout.split('\n').at(-1))]);
process.env.TEST_BIN = realpathSync(join(prefix, 'bin', 'agor-sandbox'));

// It adds about 50 ms to every start of Node.
delete process.env.NODE_EXTRA_CA_CERTS;
const { report } = await import('./support.js');
await report(chosen.map((name) => async () => (await import(`./${name}.js`)).measure()));
