import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { INSTALLED, installed } from '../support/agents.js';
import { usualOrFull } from '../support/breadth.js';
import { list, makeQuickWorld, write } from '../support/world.js';

/** They read their settings from different files. */
const VERSIONS = {
  10: `node ${installed('pnpm-10/bin/pnpm.cjs')}`,
  12: installed(`@pnpm/exe.linux-${process.arch}/pnpm`),
};

async function project(t, pnpm, backend = 'local') {
  const world = await makeQuickWorld(t, { backend, settings: { mount: [`${INSTALLED}:ro`] } });
  const onHost = (script) => execa('sh', ['-ec', script], { cwd: world.worktree, env: world.env, extendEnv: false });
  write(join(world.worktree, '.npmrc'), 'registry=http://localhost:9/\nupdate-notifier=false\n');
  write(join(world.worktree, 'pnpm-workspace.yaml'), 'updateNotifier: false\n');
  write(join(world.worktree, '.gitignore'), 'node_modules\npnpm-lock.yaml\n');
  await onHost(`mkdir package; echo '{}' > package.json
    for name in a b c d; do echo '{"name":"'$name'","version":"1.0.0"}' > package/package.json; tar czf $name.tgz package; done
    git add .; git commit -qm packages`);
  const state = () => [
    list(join(world.worktree, 'node_modules')).filter((name) => !name.startsWith('.')),
    world.git(world.worktree, 'status', '--short'),
    existsSync(join(world.worktree, 'node_modules/.pnpm-store')),
  ];
  return { world, onHost, state, add: (name) => `${pnpm} add --offline ./${name}.tgz` };
}

for (const [version, pnpm] of Object.entries(VERSIONS)) {
  for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
    t.test(`${backend}: pnpm ${version} shares a node_modules with the host, and not the host's store`, async (t) => {
      const { world, onHost, state, add } = await project(t, pnpm, backend);
      await onHost(add('a'));
      const store = join(world.home, '.local/share/pnpm/store');
      write(join(store, 'private'), '');
      t.match(await world.inGuest(`${add('b')} && ! test -e ${store}/private && touch ${store}/mine`), { exitCode: 0 });
      t.match(await world.inGuest(`test -e ${store}/mine`), { exitCode: 0 }, 'its own store lasts');
      t.match(await world.cli(['run', world.worktree, '--', 'sh', '-c', add('c')]), { exitCode: 0 });
      await onHost(add('d'));
      t.same(state(), [['a', 'b', 'c', 'd'], ' M package.json', false]);
      t.notOk(existsSync(join(store, 'mine')));
    });
  }

  t.test(`pnpm ${version} keeps its store out of the worktree where the host has none to offer`, async (t) => {
    const { world, state, add } = await project(t, pnpm);
    t.match(await world.inGuest(add('a')), { exitCode: 0 });
    write(join(world.home, '.local/share/pnpm/store/private'), '');
    world.configure({ mount: [...world.settings.mount, '~/.local/share/pnpm:ro'] });
    t.match(await world.inGuest(add('b')), { exitCode: 0 });
    t.same(state(), [['a', 'b'], ' M package.json', false]);
  });
}

t.test("the user's own settings for pnpm stay as they are", async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.home, '.config/pnpm/rc'), 'store-dir=/tmp/own\n');
  t.match(await world.inGuest('cat ~/.config/pnpm/*', {}, ['--home', '.config/pnpm']), {
    exitCode: 0,
    stdout: /^store-dir=\/tmp\/own$/,
  });
});
