import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BIN, makeWorld, PROJECT, read, write } from '../support/world.js';

const LIST_LOADED = `const [fs, files] = [require('node:fs'), []];
  const { readFileSync } = fs;
  fs.readFileSync = (file, ...rest) => (/\\.cjs$/.test(file) && files.push(file), readFileSync(file, ...rest));
  process.on('exit', () => console.error(JSON.stringify(files)));`;

t.test('a launch without services loads none of their code, and not the full zod', async (t) => {
  const world = await makeWorld(t);
  const preload = write(join(world.root, 'preload.cjs'), LIST_LOADED);
  const loadedBy = async (...args) => {
    const options = { input: JSON.stringify(world.payload()), env: world.env };
    const command = ['-u', 'NODE_OPTIONS', process.execPath, '-r', preload, BIN, '--dry-run', ...args];
    const { stderr } = await execa('env', command, { ...options, extendEnv: false });
    return JSON.parse(stderr.split('\n').at(-1)).map(read).join('');
  };
  const [plain, withService] = [await loadedBy(), await loadedBy('--service', 'builder')];
  t.ok(withService.includes('policy_denied'));
  t.notOk(plain.includes('policy_denied'));
  // One use of zod's namespace as a value is enough to put all of it into a bundle.
  t.ok(read(join(PROJECT, 'dist', 'servers.cjs')).includes('$ZodEmoji'));
  t.notOk(plain.includes('$ZodEmoji'));
});
