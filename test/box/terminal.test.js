import { join } from 'node:path';
import t from 'tap';
import { openTerminal } from '../support/terminal.js';
import { processesMentioning, until } from '../support/wait.js';
import { read, write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

const [CTRL_A, CTRL_C, CTRL_Z, BACKSPACE] = ['\x01', '\x03', '\x1a', '\x7f'];

async function terminalWithBox(t, backend) {
  const world = await makeBoxWorld(t, { backend });
  await world.create('--label', 'dev');
  // It says that it runs only once Ctrl-C would reach it.
  write(join(world.worktree, 'nap'), `#!/usr/bin/env node\nconsole.log('napping'); setTimeout(() => {}, 6e5);`, 0o755);
  return { world, ...(await openTerminal(t, world)) };
}

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: a shell in a box has line editing, a size, and job control`, async (t) => {
    const { world, enter, type, expect, stty, device, close } = await terminalWithBox(t, backend);
    await enter(`agor-sandbox box exec dev -it -e PS1='guest> ' -- bash --norc`, /\nguest> /);
    await enter(`cho $((6*7))x${BACKSPACE}${CTRL_A}e`, /\n42\n/);
    t.same((await enter('stty size; echo $TERM', /\n(\d+ \d+)\n(.*)\n/)).slice(1), ['30 200', 'xterm']);
    stty('rows', '41', 'cols', '133');
    await enter('until [ "$(stty size)" = "41 133" ]; do sleep 0.05; done; echo re$?sized', /re0sized/);

    await enter('./nap', /napping/);
    type(CTRL_Z);
    await expect(/Stopped +\.\/nap/);
    await enter('fg', /fg\n.*nap\n/);
    await until('it is back', () => processesMentioning('./nap').length > 0);
    type(CTRL_C);
    await expect(/guest> /);
    t.equal((await enter('echo status=$?', /status=(\d+)/))[1], '130', 'Ctrl-C ends the job, and not the shell');

    const own = (await enter('stat -L -c terminal=%d:%i /dev/stdin', /terminal=(\d+:\d+)/))[1];
    await enter('exit 7', /host> /);
    t.equal((await enter('echo status=$?', /status=(\d+)/))[1], '7');
    const hosts = (await enter(`stat -c terminal=%d:%i ${device}`, /terminal=(\d+:\d+)/))[1];
    t.not(own, hosts, "the guest's terminal is not the user's");
    await world.box(['stop', 'dev']);
    await close();
    t.same(await world.untilClean(), []);
  });
}

t.test('the terminal is as it was after every kind of exit', async (t) => {
  const { world, enter, stty, type, expect, close } = await terminalWithBox(t, 'local');
  // A script, since an interactive shell would repair the terminal itself.
  write(join(world.worktree, 'try'), 'trap : INT; stty -g; agor-sandbox "$@"; echo "status=$?"; read _');
  const signal = (name) => () => {
    const [client] = processesMentioning(world.root).filter(({ argv }) => /agor-sandbox.cjs box exec/.test(argv));
    process.kill(client.pid, name);
  };
  const exec = 'box exec dev -it';
  for (const [args, end, status] of [
    [`${exec} -- sh -c 'echo napping; exit 3'`, () => {}, 3],
    [`${exec} --timeout 2 -- ./nap`, () => {}, 124],
    [`${exec} -- ./nap`, () => type(CTRL_C), 130],
    [`${exec} -- ./nap`, signal('SIGTERM'), 143],
    [`${exec} -- ./nap`, signal('SIGHUP'), 129],
    [`${exec} -- ./nap`, signal('SIGKILL'), 137],
    ['run -it -- ./nap', () => type(CTRL_C), 130],
    [`${exec} -- ./nap`, () => world.box(['stop', 'dev']), 6],
  ]) {
    const [, before] = await enter(`sh try ${args}`, /\n([\da-f:]{20,})\n.*napping/s);
    if (status !== 3 && status !== 124) t.not(stty('-g'), before, 'it is raw meanwhile');
    await end();
    t.equal((await expect(/status=(\d+)/))[1], String(status), args);
    if (status === 137) await until('the terminal is restored', () => stty('-g') === before);
    t.equal(stty('-g'), before);
    await enter('', /host> /);
  }
  await close();
  t.same(await world.untilClean(), []);
});

t.test('Ctrl-Z suspends a command that has no terminal, until fg', async (t) => {
  const { world, enter, type, expect } = await terminalWithBox(t, 'local');
  const isStopped = () => {
    const [{ pid }] = processesMentioning(world.root).filter(({ argv }) => argv.startsWith('node ./nap'));
    return /^State:\tT/m.test(read(`/proc/${pid}/status`));
  };
  await enter('agor-sandbox box exec dev -- ./nap', /napping/);
  for (let round = 0; round < 2; round++) {
    type(CTRL_Z);
    await expect(/Stopped +agor-sandbox/);
    await until('the command is stopped', isStopped);
    await enter('fg', /fg\n.*nap\n/);
    await until('it runs again', () => !isStopped());
  }
  type(CTRL_C);
  await expect(/host> /);
  t.equal((await enter('echo status=$?', /status=(\d+)/))[1], '130');
});

t.test('Ctrl-C reaches the command as SIGINT and ends a loop, and the terminal is read only with -i', async (t) => {
  const { world, enter, type, expect } = await terminalWithBox(t, 'local');
  write(join(world.worktree, 'tidy'), 'trap "sleep 2; echo tidied; exit 0" INT; ./nap');
  for (const [call, said] of [
    ['box exec dev -- sh tidy', /tidied/],
    ['box exec dev -it -- ./nap', /^/],
    ['run -- sh tidy', /tidied/],
  ]) {
    await enter(`bash -c 'for n in 1 2; do agor-sandbox ${call}; echo round$n; done'`, /napping/);
    type(CTRL_C);
    const [screen] = await expect(/^.*(host> |round1)/s);
    t.match(screen, said);
    t.notMatch(screen, /round1/, call);
  }
  t.match((await enter('agor-sandbox box exec dev -- cat & wait $!; echo status=$?', /status=\d+/))[0], /=0$/);
  await enter('agor-sandbox box exec dev -i -- sh -c \'echo rea""dy; head -n 1 | tr a-z A-Z\'', /ready/);
  await enter('typed', /TYPED.*host> /s);

  await enter(
    `agor-sandbox run -it -- sh -c 'trap "echo back$?; exit 5" CONT; ./nap & wait'; echo status=$?`,
    /napping/,
  );
  type(CTRL_Z);
  await expect(/back\d.*status=5/s);
  await enter('agor-sandbox run -t -- no-such-program; echo status=$?', /no-such-program: not found.*status=127/s);

  await enter('agor-sandbox run', /\(sandbox\) .*\$ /);
  await enter('echo "in $(id -un)"; exit', /in agent.*host> /s);
  await enter('agor-sandbox box create --setup "sleep 1"', /Starting a box on local.*Running --setup.*box-\w{13}/s);
});
