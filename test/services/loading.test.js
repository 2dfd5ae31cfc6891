import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BIN, makeWorld, PROJECT, read, write } from '../support/world.js';

const LIST_LOADED = `const [fs, files] = [require('node:fs'), []];
  const { readFileSync } = fs;
  fs.readFileSync = (file, ...rest) => (/\\.cjs$/.test(file) && files.push(file), readFileSync(file, ...rest));
  process.on('exit', () => console.error(JSON.stringify(files)));`;

const world = await makeWorld(t);
const preload = write(join(world.root, 'preload.cjs'), LIST_LOADED);

/** The text of the bundles that a dry run loads. */
async function loadedBy(params, ...args) {
  const options = { input: JSON.stringify(world.payload(params)), env: world.env };
  const command = ['-u', 'NODE_OPTIONS', process.execPath, '-r', preload, BIN, '--dry-run', ...args];
  const { stderr } = await execa('env', command, { ...options, extendEnv: false });
  return JSON.parse(stderr.split('\n').at(-1)).map(read).join('');
}

t.test('a launch without services loads none of their code, and not the full zod', async (t) => {
  const [plain, withService] = [await loadedBy({}), await loadedBy({}, '--service', 'builder')];
  t.ok(withService.includes('policy_denied'));
  t.notOk(plain.includes('policy_denied'));
  // One use of zod's namespace as a value is enough to put all of it into a bundle.
  t.ok(read(join(PROJECT, 'dist', 'servers.cjs')).includes('$ZodEmoji'));
  t.notOk(plain.includes('$ZodEmoji'));
});

t.test("a prompt loads neither the commands nor another agent's server", async (t) => {
  const marks = ['unknown command', 'OPENCODE_DB'];
  const marksIn = (code) => marks.filter((mark) => code.includes(mark));
  t.same(marksIn(await loadedBy({ tool: 'claude-code' })), []);
  t.same(marksIn(await loadedBy({ tool: 'opencode' }, 'not-from-agor')), marks);
});
