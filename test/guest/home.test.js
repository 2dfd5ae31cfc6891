import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { makeOrdinaryUser } from '../support/users.js';
import { DRIVERS, KEY, list, makeQuickWorld, makeWorld, read, tokenFor, write } from '../support/world.js';

const homesOf = (world) =>
  list(join(world.stateDir, 'agents'))
    .filter((name) => name.endsWith('.home'))
    .map((name) => join(world.stateDir, 'agents', name));

async function output(world, script, args) {
  const { exitCode, stdout, stderr } = await world.inGuest(`set -e; ${script}`, { tool: 'claude-code' }, args);
  return exitCode === 0 ? stdout : `exit ${exitCode}: ${stderr}`;
}

t.test('what npm installs as the briefing advises is there in the next turn', async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.worktree, 'tool', 'package.json'), '{"name":"greet","version":"1.0.0","bin":"greet.js"}');
  write(join(world.worktree, 'tool', 'greet.js'), '#!/usr/bin/env node\nconsole.log("hello");\n');
  const install =
    'npm pack -s ./tool; npm install -s --offline -g --prefix ~/.local ./greet-1.0.0.tgz; rm -r tool *.tgz';
  t.match(await output(world, `${install}; cat $AGOR_SANDBOX_CONTEXT`), /home folder lasts.*--prefix ~\/\.local/s);
  t.equal(await output(world, 'greet'), 'hello');
});

for (const backend of DRIVERS) {
  t.test(`${backend}: a home lasts for one user in one branch`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const install = 'mkdir -p ~/.local/bin; echo "echo mine" > ~/.local/bin/tool; chmod +x ~/.local/bin/tool';
    await output(world, `${install}; echo note > ~/note; touch /tmp/scratch`);
    const script = 'tool; cat ~/note; ls /tmp/scratch; echo looked';
    t.equal((await world.inGuest(script)).stdout, 'mine\nnote\nlooked');
    t.equal((await world.inGuest(script, { cwd: world.addWorktree('other') })).stdout, 'looked');
    const asAnother = world.payload({ script: `${script}; cat ${homesOf(world).join('/note ')}/note` });
    t.equal((await world.launch({ ...asAnother, sessionToken: tokenFor('user-2') })).stdout, 'looked');
  });

  t.test(`${backend}: our files in it are each turn's own, and hold no key`, async (t) => {
    const world = await makeWorld(t, { backend, settings: { secret: ['TOKEN=~/usai-key@api.example.test'] } });
    const inventory =
      'cd; find . ! -path "./.agor-sandbox/trust/*" | sort; ls .agor-sandbox/trust | wc -l; cat .gitconfig';
    const first = await output(world, inventory);
    t.match(first, 'Test Operator');
    t.equal(await output(world, inventory), first, 'nothing piles up');

    await output(world, 'echo own > ~/.toolrc; echo fund=false > ~/.npmrc; git config --global user.name Planted');
    write(join(world.home, '.toolrc'), 'of the host\n');
    write(join(world.home, '.npmrc'), 'registry=https://mirror.example.test/\n');
    world.git(world.root, 'config', '--global', 'user.name', 'Renamed');
    const look = 'cat ~/.toolrc ~/.npmrc; git config --get-all user.name | tail -n +2';
    t.equal(
      await output(world, look, ['--home', '.toolrc', '--allow', 'npm']),
      'of the host\nregistry=https://mirror.example.test/\nRenamed',
    );
    t.equal(await output(world, look), 'own\nfund=false\nRenamed', "the agent's own come back");
    t.has(await execa('grep', ['-r', KEY, ...homesOf(world)], { reject: false }), { exitCode: 1 });
  });
}

t.test("msb: what the image has in its home shows, and is the new image's in each turn", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const file = '~/.config/opencode/opencode.jsonc';
  const ofKit = await output(world, `cat ${file}; echo spoilt > ${file}; echo own > ~/.config/own`);
  t.match(ofKit, 'usai');
  t.equal(await output(world, `cat ${file}; cat ~/.config/own`), `${ofKit}own`);
});

t.test("msb: the folders that hold sockets are on the VM's own disk", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  t.equal(await output(world, 'cd -P ~/.gnupg; pwd; stat -c %a .'), '/home/agent/.gnupg\n700');
});

t.test('a wrecked home stops no later turn, and the host follows no link in it', async (t) => {
  const world = await makeQuickWorld(t);
  const kept = write(join(world.home, 'kept', 'placed'), 'of the host', 0o644);
  write(join(world.home, '.npmrc'), 'save-exact=true\n');
  world.configure({ allow: ['npm'] });
  makeOrdinaryUser(world);
  const wrecks = [
    `rm -rf .agor-sandbox .gitconfig; ln -s ${join(kept, '..')} .agor-sandbox; ln -s ${kept} .gitconfig`,
    'rm -rf .config .npmrc .gitconfig; touch .config; mkdir -p .npmrc/x; mkfifo .gitconfig',
    'rm .agor-sandbox/placed; mkfifo .agor-sandbox/placed; chmod 0 .agor-sandbox .',
    'echo "{" >> .agor-sandbox/placed; rm -rf .config; ln -s /usr .config',
  ];
  const look = 'git config user.name; cat ~/.npmrc; test -s ~/.config/pnpm/rc';
  for (const wreck of [...wrecks, `ln -s ${join(kept, '..')} out`])
    t.equal(await output(world, `${look}; cd; ${wreck}`), 'Test Operator\nsave-exact=true');
  t.equal((await world.cli(['gc', '--forget', world.worktree])).exitCode, 0);
  t.strictSame([homesOf(world), read(kept), statSync(kept).mode & 0o777], [[], 'of the host', 0o644]);
});

t.test('gc reclaims the home of a worktree that has gone, and leaves its conversations', async (t) => {
  const world = await makeQuickWorld(t);
  const gone = world.addWorktree('gone');
  await world.inGuest('mkdir -p ~/go/pkg; touch ~/go/pkg/file $CODEX_HOME/talk; chmod -R a-w ~/go', { cwd: gone });
  const [home] = homesOf(world);
  await world.inGuest('touch ~/stays');
  const reclaimed = async (...args) => JSON.parse((await world.cli(['gc', '--json', ...args])).stdout).homesRemoved;
  t.strictSame(await reclaimed(), []);
  world.git(world.repo, 'worktree', 'remove', gone);
  const owners = [{ user: 'user-1', worktree: gone }];
  t.strictSame([await reclaimed('--dry-run'), await reclaimed(), await reclaimed()], [owners, owners, []]);
  t.strictSame(
    homesOf(world).map((each) => existsSync(join(each, 'stays'))),
    [true],
  );
  t.ok(existsSync(home.replace(/\.home$/, '/codex/talk')));
});
