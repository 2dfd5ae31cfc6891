// The local jail looks like an ordinary system to the programs in it.
import { chownSync, copyFileSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execaSync } from 'execa';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { need } from '../services/support.js';
import { importSource } from '../support/source.js';
import { isRoot } from '../support/users.js';
import { list, makeQuickWorld, PROJECT, write } from '../support/world.js';

const WORKS = {
  'Unix sockets': `python3 -c 'import multiprocessing as m; assert m.Manager().list([1])[0] == 1'`,
  'a socket in the home folder': `python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('$HOME/${'s'.repeat(90)}')"`,
  'the list of packages': 'if command -v dpkg; then dpkg -s bubblewrap; fi',
  '/var/lock': 'flock /var/lock/mine true',
  'os-release': '. /etc/os-release; test -n "$ID"',
  '/var/tmp': 'mktemp -p /var/tmp',
  'a user with a home': 'test "$(getent passwd $(id -un) | cut -d: -f6)" = "$HOME" -a $(id -u) != 0',
  "that user's shell": 'test "$(getent passwd $(id -un) | cut -d: -f7)" = "$SHELL" && "$SHELL" -c true',
  'the usual ports': `for port in 1080 3128 8080; do python3 -c "import socket; socket.socket().bind(('', $port))"; done`,
  'its own server at 0.0.0.0':
    'python3 -m http.server 8000 & curl -fsS --retry 30 --retry-delay 1 --retry-connrefused http://0.0.0.0:8000/; kill $!',
  'ids in /proc that kill takes': 'sleep 600 & grep -qxE "sh|sleep" /proc/$!/comm; kill $!',
  "a tar of another user's": 'cd /tmp; touch a; tar --owner=4321 --group=4321 -cf a.tar a; tar -xf a.tar',
  'no capability': 'test $(grep -c "^Cap.*:.0*$" /proc/self/status) = 5',
  'no user namespace': 'command -v unshare; if unshare -Urm true; then false; fi',
  'a session of its own': 'test "$(cut -d" " -f6 /proc/$PPID/stat)" != 0',
  'a host name that is not an alias of localhost': 'test "$(hostname --fqdn)" = "$(hostname)"',
  'its own cgroup, where programs look for their limits':
    'cd /sys/fs/cgroup; test -e cgroup.procs || cd memory; grep -qx $$ cgroup.procs; test ! -w cgroup.procs',
  'an id of its own': 'grep -qxE "[0-9a-f]{32}" /etc/machine-id',
  'a table of mounts': 'grep -q proc /etc/mtab',
  "a resolver's settings": 'grep -q nameserver /etc/resolv.conf',
  'no vsock': `python3 -c 'import ctypes as c; l = c.CDLL(None, use_errno=True); assert (l.socket(40, 1, 0), c.get_errno()) == (-1, 38)'`,
  'no channel': 'test ! -e /proc/self/fd/5 -a ! -e /proc/self/fd/7',
};

t.test('ordinary things work, and privileged ones do not', async (t) => {
  const world = await makeQuickWorld(t);
  const script = Object.values(WORKS).map((line) => `(set -e; ${line}) >&2; echo $?`);
  const { stdout, stderr } = await world.inGuest(script.join('\n'));
  for (const [index, name] of Object.keys(WORKS).entries()) t.equal(stdout.split('\n')[index], '0', name, { stderr });
});

t.test('only a cgroup of the launcher is shown, of either version', async (t) => {
  const { cgroupMounts } = await importSource('backends/local/system.ts');
  const shown = (...lines) =>
    cgroupMounts(`${lines.join('\n')}\n`)
      .flat()
      .join(' ');
  t.equal(shown('0::/a.slice/agor.service'), '/sys/fs/cgroup/a.slice/agor.service /sys/fs/cgroup');
  t.equal(
    shown('3:pids:/a', '2:cpu,cpuacct:/a', '1:memory:/'),
    '/sys/fs/cgroup/cpu,cpuacct/a /sys/fs/cgroup/cpu,cpuacct',
  );
  t.equal(shown('0::/../../..'), '');
});

t.test("a mounted file of /etc takes the place of the guest's own", async (t) => {
  const world = await makeQuickWorld(t);
  const { stdout, stderr } = await world.inGuest('cat /etc/group', {}, ['--mount', '/etc/group:ro']);
  t.equal(stdout, readFileSync('/etc/group', 'utf8').trimEnd(), stderr);
});

t.test("the guest's home gives way to a host folder of the same name", async (t) => {
  const world = await makeQuickWorld(t);
  // In a mount namespace of this test's, the host has such a folder.
  world.wrappers.push('bwrap', '--dev-bind', '/', '/', '--tmpfs', '/home', '--dir', '/home/agent/data');
  for (const path of [PROJECT, dirname(dirname(process.execPath))]) world.wrappers.push('--dev-bind', path, path);
  const { stdout, stderr } = await world.inGuest('touch ~/a; echo ~ /home/agent/*', {}, [
    '--mount',
    '/home/agent/data',
  ]);
  t.equal(stdout, '/run/home /home/agent/data', stderr);
});

t.test("a commit belongs to the worktree's owner, also under a root launcher", async (t) => {
  const world = await makeQuickWorld(t);
  const owner = isRoot ? 4321 : process.getuid();
  execaSync('chown', ['-R', String(owner), world.repo, world.worktree]);
  world.wrappers.push('sh', '-c', 'umask 077; exec "$@"', 'sh');
  const { stdout, stderr } = await world.inGuest(
    'id -un >/dev/null && touch a ~/a /tmp/a /var/lock/a /var/lib/php/sessions/a $XDG_DATA_HOME/a && git add a && git commit -qm mine && id -u && ! unshare -U true && echo closed',
  );
  t.equal(stdout, `${owner}\nclosed`, stderr);
  t.equal(statSync(join(world.gitDir, 'refs/heads/feature')).uid, owner);
  t.same(world.leftovers(), []);
});

t.test("a change of owner is refused as on an ordinary system, so that patch works on a team's files", async (t) => {
  const world = await makeQuickWorld(t);
  const file = write(join(world.worktree, 'shared'), 'old\n');
  chownSync(file, -1, isRoot ? 4242 : (process.getgroups().findLast((id) => id !== process.getgid()) ?? -1));
  const { stdout, stderr } =
    await world.inGuest(`printf '1c1\\n< old\\n---\\n> new\\n' | ${need('patch')} -s shared; cat shared
    python3 -c 'import os
me, group = os.getuid(), os.getgid()
at = lambda *ids: os.chown("shared", *ids, dir_fd=os.open(".", 0))
for call in at, lambda *ids: os.chown("shared", *ids), lambda *ids: os.lchown("shared", *ids), lambda *ids: os.fchown(os.open("shared", 0), *ids):
  for ids in (me, group), (-1, -1), (0, -1), (me, 65534):
    try: call(*ids); print(0, end="")
    except OSError as error: print(error.errno, end="")'`);
  t.equal(stdout, `new\n${'0011'.repeat(4)}`, stderr);
});

t.test("a box of the worktree's owner takes commands while another removes files", async (t) => {
  const world = await makeBoxWorld(t);
  execaSync('chown', ['-R', String(isRoot ? 4321 : process.getuid()), world.repo, world.worktree]);
  const { box_id: id } = await world.create();
  await world.start(id, 'cd /tmp; while :; do mkdir d; touch $(seq -f d/%g 300); rm -r d; done');
  const commands = await Promise.all(Array.from({ length: 8 }, () => world.sh(id, 'true')));
  t.equal(commands.map(({ stderr }) => stderr).join(''), '');
});

t.test('a Node whose loader is outside /usr names the mount that it needs, and then runs', async (t) => {
  const world = await makeQuickWorld(t);
  const binary = readFileSync(process.execPath);
  const [loader] = /\/lib[!-~]*\/ld[\w.-]+(?=\0)/.exec(binary.toString('latin1', 0, 1 << 20));
  const folder = execaSync('mktemp', ['-d', '/tmp/ld-XXXXXX']).stdout;
  t.teardown(() => execaSync('rm', ['-r', folder]));
  copyFileSync(loader, join(folder, 'ld.so'));
  binary.write(`${folder}/ld.so\0`, binary.indexOf(loader));
  const node = write(join(world.root, 'nix', 'bin', 'node'), '', 0o755);
  // Some builds of Node keep their libraries beside the program.
  symlinkSync(join(process.execPath, '..', '..', 'lib'), join(world.root, 'nix', 'lib'));
  writeFileSync(node, binary);
  world.wrappers.push('sh', '-c', `shift; exec ${node} "$@"`, 'sh');
  world.env.PATH = '/usr/bin:/bin';
  t.match(await world.tryGuest('echo ran'), { exitCode: 3, stderr: `--mount ${folder}:ro` });
  t.equal((await world.inGuest('echo ran', {}, ['--mount', `${folder}:ro`])).stdout, 'ran');
});

t.test('a box command leaves nothing behind', async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id: id, sandbox } = await world.create();
  const files = () => execaSync('find', [join(world.stateDir, 'run', sandbox)]).stdout;
  const before = files();
  world.env.TMPDIR = join(write(join(world.root, 'tmp', 'only'), ''), '..');
  t.equal((await world.sh(id, 'true')).exitCode, 0);
  t.same([files(), list(world.env.TMPDIR)], [before, ['only']]);
});
