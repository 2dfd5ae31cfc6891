import { join } from 'node:path';
import t from 'tap';
import { KEY, makeQuickWorld, write } from '../support/world.js';

/** As after `acq secret set -g github` at a terminal. */
function holdGithubToken(world) {
  write(join(world.home, '.local/share/acq/secrets/acq.github'), 'global-github-token');
  write(join(world.root, 'acq/acq.state/sbx-proxy/acq.github'), 'global-github-token');
}

for (const [name, settings] of [
  ['with a key file', {}],
  ['with the key that acq holds', { 'usai-key-file': undefined }],
]) {
  t.test(`msb, ${name}: acq's other global secrets stay out until they are named`, async (t) => {
    const world = await makeQuickWorld(t, { backend: 'msb', acq: { globalKey: KEY }, settings });
    holdGithubToken(world);
    t.equal((await world.inGuest('true')).exitCode, 0);
    t.equal((await world.inGuest('true', {}, ['--acq-secret', 'github'])).exitCode, 0);
    t.strictSame(
      world.acq.created().map(({ secrets }) => secrets),
      [{ USAI_API_KEY: KEY }, { USAI_API_KEY: KEY, GITHUB_TOKEN: 'global-github-token' }],
    );
    const misspelt = await world.tryGuest('true', {}, ['--acq-secret', 'gihtub']);
    t.match(misspelt, { exitCode: 3, stderr: /no global secret gihtub.*It holds github/ });
    t.same(world.leftovers(), []);
  });
}

t.test('sbx: a launch is refused while acq holds a secret that is not named', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'sbx' });
  holdGithubToken(world);
  t.match(await world.tryGuest('echo ran'), {
    exitCode: 5,
    stdout: /^$/,
    stderr: /secret github.*--acq-secret github/,
  });
  t.same(world.acq.created(), []);
  t.match(await world.inGuest('echo ran', {}, ['--acq-secret', 'github']), { exitCode: 0, stdout: 'ran' });
});
