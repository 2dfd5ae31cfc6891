import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import t from 'tap';
import { makeQuickWorld, write } from '../support/world.js';

const VERSIONS = ['18.2.0', '20.1.0', '20.11.0', '22.3.0', '24.0.0'];

/** Each step adds a file that outranks those before it. One that starts with `~` is in the home folder. */
const MANAGERS = {
  '.nvm/versions/node': [
    ['~/.nvm/alias/default', 'lts/*\n', '24.0.0'],
    ['~/.nvm/alias/lts/*', 'lts/*\n', '24.0.0'],
    ['~/.nvm/alias/lts/*', 'v22.3.0\n', '22.3.0'],
  ],
  '.local/share/mise/installs/node': [
    ['~/.tool-versions', 'nodejs 20.1.0\n', '20.1.0'],
    ['~/.config/mise/config.toml', '[tools]\nnode = "22"\n', '22.3.0'],
    ['.tool-versions', '\uFEFF# nodejs 24\r\nnodejs\t18.2.0 # old\r\n', '18.2.0'],
    ['mise.toml', '[tools]\nnode = ["20", "22"]\n', '20.11.0'],
    ['.mise.toml', '[tools]\nnode = { version = "20.1" }\n', '20.1.0'],
    ['mise.local.toml', '[tools', '20.1.0'],
  ],
  '.asdf/installs/nodejs': [
    ['~/.tool-versions', 'nodejs 20.1.0\n', '20.1.0'],
    ['.tool-versions', 'python 3.12.1\nnodejs 18.2.0', '18.2.0'],
    ['.tool-versions', 'nodejs ../nodejs/18.2.0', '24.0.0'],
  ],
  '.volta/tools/image/node': [
    ['~/.volta/tools/user/platform.json', '{"node":{"runtime":"22.3.0","npm":null}}', '22.3.0'],
    ['package.json', '{"volta":{"node":"18.2.0"}}', '18.2.0'],
  ],
};

async function worldWith(t, folder) {
  const world = await makeQuickWorld(t, { settings: { toolchain: ['node'] } });
  for (const version of VERSIONS)
    write(join(world.home, folder, version, 'bin/node'), `#!/bin/sh\necho ${version}\n`, 0o755);
  return world;
}

for (const [folder, steps] of Object.entries(MANAGERS)) {
  t.test(`of ${folder}, the guest has the version that its manager chooses`, async (t) => {
    const world = await worldWith(t, folder);
    for (const [path, text, version] of steps) {
      write(path.startsWith('~') ? join(world.home, path.slice(1)) : join(world.worktree, path), text);
      t.equal((await world.inGuest('node')).stdout, version, path);
    }
  });
}

t.test('a link or a pipe in place of a pin is passed over', async (t) => {
  const world = await worldWith(t, '.asdf/installs/nodejs');
  const pin = join(world.worktree, '.tool-versions');
  symlinkSync(write(join(world.root, 'outside'), 'nodejs 18.2.0\n'), pin);
  t.equal((await world.inGuest('node')).stdout, '24.0.0');
  rmSync(pin);
  execaSync('mkfifo', [pin]);
  t.equal((await world.inGuest('node')).stdout, '24.0.0');
});
