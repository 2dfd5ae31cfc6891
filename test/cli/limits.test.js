import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { makeWorld, write } from '../support/world.js';

const world = await makeWorld(t);
const file = (text) => write(join(world.root, 'input'), text);
const DEEP = `a: ${'['.repeat(100_000)}`;
const ALIASES = [
  'a0: &a0 [x, x]',
  ...Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`),
].join('\n');

t.test('a payload without end, or nested too deeply, is refused', async (t) => {
  const endless = execa('yes', { buffer: false, reject: false });
  t.match(await world.cli([], { input: endless.stdout }), { exitCode: 4, stderr: /larger than 32 MiB/ });
  endless.kill();
  t.match(await world.cli([], { input: `{"a":${'['.repeat(1e6)}` }), { exitCode: 4, stderr: /deeper than 200 levels/ });
  t.equal((await world.plan(world.payload({ prompt: '['.repeat(1e6) }))).backend, 'local', 'brackets in text are text');
});

const READERS = {
  settings: (path) => ['--config', path],
  services: (path) => ['--services', path],
  policy: (path) => ['--service', 'builder', '--policy', path],
};

for (const [name, argsFor] of Object.entries(READERS)) {
  t.test(`the ${name} file has limits`, async (t) => {
    const refusal = async (path) => {
      const { exitCode, stderr } = await world.launch(world.payload(), ['--dry-run', ...argsFor(path)]);
      return `${exitCode} ${stderr}`;
    };
    t.match(await refusal('/dev/zero'), /^2 .*larger than the limit of 256 KiB/);
    t.match(await refusal(file(DEEP)), /^2 .*deeper than the limit of 64 levels/);
    t.match(await refusal(file(ALIASES)), /^2 .*alias count/);
  });
}

t.test('a key file has a limit', async (t) => {
  t.match(await world.tryGuest('true', { tool: 'opencode' }, ['--usai-key-file', '/dev/zero']), {
    failed: true,
    stderr: /larger than the limit of 16 KiB/,
  });
});
