// What a shell sets up around a command reaches it as it would with no sandbox, or stays outside.
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { DRIVERS, write } from '../support/world.js';
import { makeBoxWorld, untilFile } from './support.js';

/** Runs lines of bash, in which `sandbox` is the built command. */
function inBash(world, script) {
  const lines = `unset NODE_OPTIONS; node=$1 bin=$2; sandbox() { "$node" -- "$bin" "$@"; }; ${script}`;
  const options = { cwd: world.worktree, env: world.env, extendEnv: false, stdin: 'ignore', reject: false };
  return execa('bash', ['-c', lines, 'bash', process.execPath, world.bin], options);
}

for (const backend of DRIVERS) {
  t.test(
    `${backend}: a box keeps no lock of its creator's, and a command has the order of its output and the umask`,
    async (t) => {
      const world = await makeBoxWorld(t, { backend });
      const lock = `${world.root}/lock`;
      const locked = await inBash(
        world,
        `(flock 200; sandbox box create --label a) 200>${lock}; flock -n ${lock} true`,
      );
      t.equal(locked.exitCode, 0, locked.stderr);
      const script = 'for n in 1 2 3 4 5; do printf o$n; printf e$n >&2; done';
      t.equal((await inBash(world, `sandbox box exec a -- sh -c '${script}' 2>&1`)).stdout, 'o1e1o2e2o3e3o4e4o5e5');
      t.equal((await inBash(world, 'umask 0007; sandbox box exec a -- sh -c umask')).stdout, '0007');

      const { stdout } = await inBash(world, `sandbox box exec a -- sh -c 'ps -o comm=,args= $PPID'`);
      t.match(stdout, /^agor-sandbox (?!.*(node|ps -o))/, 'no "pkill node" would find the launcher');
      t.match(await inBash(world, 'sandbox box exec a -- pgrep -af no-such-server'), { exitCode: 1, stdout: /^$/ });
    },
  );
}

const world = await makeBoxWorld(t);

t.test('under nohup a hang-up is ignored, and otherwise it ends the command', async (t) => {
  const script = `touch up; ${untilFile('down')}; echo done`;
  const hangUp = (prefix, after) =>
    inBash(
      world,
      `${prefix} "$bin" run -- sh -c '${script}' 0>/dev/null & ${untilFile('up')}; kill -HUP $!; ${after}; wait $!; echo $?; rm -f up down`,
    );
  t.equal((await hangUp('nohup', 'touch down')).stdout, 'done\n0');
  t.equal((await hangUp('AGOR_NOHUP=1', ':')).stdout, '129');
});

t.test('a folder that the caller holds open is no way out of the jail', async (t) => {
  const look = `sh -c 'ls -d /proc/[0-9]*/fd/200/.gitconfig; echo looked'`;
  t.match((await inBash(world, `${look} 200<"$HOME"`)).stdout, /gitconfig\nlooked$/, 'with no sandbox it is');
  t.equal((await inBash(world, `sandbox run -- ${look} 200<"$HOME"`)).stdout, 'looked');
  const given = await inBash(world, `sandbox run --env-file <(echo A=1) -- printenv A`);
  t.equal(given.stdout, '1', 'the launcher itself can still read one');
});

t.test("a key in the caller's kernel keyring stays outside the jail", async (t) => {
  const [addKey, keyctl] = { x64: [248, 250], arm64: [217, 219] }[process.arch];
  const start = 'import ctypes as c, os, sys; call = c.CDLL(None).syscall; session = c.c_long(-3)';
  // A new session keyring, so that the test touches no key but its own.
  const withKey = `python3 -c "${start}; call(${keyctl}, 1, None); call(${addKey}, b'user', b'k', b'v', 1, session); os.execvp(sys.argv[1], sys.argv[1:])"`;
  const search = `python3 -c "${start}; print(call(${keyctl}, 10, session, b'user', b'k', 0) > 0)"`;
  const { stdout, stderr } = await inBash(world, `${withKey} ${search}; ${withKey} "$node" "$bin" run -- ${search}`);
  t.equal(stdout, 'True\nFalse', stderr);
});

t.test('a command that cannot start gets the fix that fits', async (t) => {
  write(join(world.worktree, 'plain'), 'true\n');
  write(join(world.worktree, 'crlf'), '#!/bin/sh\r\ntrue\r\n', 0o755);
  for (const [command, exitCode, stderr] of [
    ['./plain', 126, /chmod \+x/],
    ['./crlf', 127, /not the interpreter that it names/],
    ['"true && true"', 127, /No shell reads/],
    ['A=1 true', 127, /No shell reads/],
  ]) {
    t.match(await inBash(world, `sandbox run -- ${command}`), { exitCode, stderr }, command);
  }
});

t.test('a command can have as many words as it can with no sandbox', async (t) => {
  t.equal((await inBash(world, `sandbox run -- sh -c 'echo $#' sh $(seq 20000)`)).stdout, '20000');
});

t.test('more mounts than bubblewrap takes get the fix that fits', async (t) => {
  const script = `mkdir ../many; cd ../many; mkdir $(seq 1900); sandbox run "$OLDPWD" $(seq -f '--mount %g' 1900) -- true`;
  t.match(await inBash(world, script), { exitCode: 6, stderr: /Mount or hide whole folders/ });
});

t.test('output that finds no room is an error', async (t) => {
  for (const call of ['run -- echo x', 'run -- yes', 'run --json -- true', 'box list --json']) {
    t.match(
      await inBash(world, `sandbox ${call} >/dev/full`),
      { exitCode: 6, stderr: /written in full \(ENOSPC/ },
      call,
    );
  }
});

t.test('input that cannot be read is an error, and is not taken for its end', async (t) => {
  const result = await inBash(world, `sandbox run -- sh -c 'cat && echo complete' </proc/self/mem`);
  t.match(result, { exitCode: 6, stdout: /^$/, stderr: /stdin could not be read \(EIO\)/ });
});

t.test("the local jail has the caller's time zone", async (t) => {
  t.equal((await inBash(world, 'TZ=JST-9 sandbox run -- date +%z')).stdout, '+0900');
});

t.test('upkeep runs though the folder that it starts in is gone', async (t) => {
  const payload = JSON.stringify({ command: 'branch.files.list', params: { search: 'x' } });
  const result = await inBash(world, `mkdir gone; cd gone; rmdir ../gone; echo '${payload}' | sandbox`);
  t.equal(result.exitCode, 0, result.stderr);
});
