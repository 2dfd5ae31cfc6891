import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BIN, makeWorld, PROJECT, read, WITHOUT_TAP } from '../support/world.js';

const world = await makeWorld(t);

t.test('--version and --help need no payload', async (t) => {
  t.equal((await world.cli(['--version'])).stdout, JSON.parse(read(join(PROJECT, 'package.json'))).version);
  t.match(await world.cli(['--help']), { exitCode: 0, stdout: /Usage: agor-sandbox.*Topics: /s });
  t.match(await world.cli(['help', 'keys']), { exitCode: 0, stdout: /--no-usai-secret/ });
  t.match(await world.cli(['help', 'general']), { exitCode: 0, stdout: /--state-dir.*Exit codes/s });
  t.match(await world.cli(['logs', '--help']), { exitCode: 0, stdout: /Usage: agor-sandbox logs.*--follow/s });
});

t.test('--help fits a screen of 24 lines and 100 columns', async (t) => {
  const lines = (await world.cli(['--help'])).stdout.split('\n');
  t.ok(lines.length < 24);
  t.same(
    lines.filter((line) => line.length > 100),
    [],
  );
});

t.test('a terminal on stdin gets the usage', async (t) => {
  const command = [...WITHOUT_TAP, process.execPath, BIN].map((word) => `'${word}'`).join(' ');
  t.match(await execa('script', ['-qec', command, '/dev/null'], { reject: false }), {
    exitCode: 2,
    stdout: /Usage: agor-sandbox/,
  });
});

t.test('slips name the nearest thing that exists', async (t) => {
  for (const [args, message] of [
    [['verfy'], /unknown command "verfy".*agor-sandbox verify/],
    [['--backend', 'local', 'docter'], /agor-sandbox doctor/],
    [['--dryrun'], /unknown flag --dryrun.*--dry-run/],
    [['--bakend', 'msb'], /unknown flag --bakend.*--backend/],
    [['--constructor'], /unknown flag --constructor/],
    [['--no-prefix'], /unknown flag --no-prefix/],
    [['--backend'], /--backend needs a value/],
    [['--backend', '--json'], /--backend needs a value/],
    [['--ssh-agent=maybe'], /--ssh-agent takes no value/],
    [['frobnicate'], /unknown command "frobnicate"/],
    [['help', 'everything'], /no help on "everything".*kubernetes/],
    [['1', '2'], /at most one argument/],
    [['gc', '--follow'], /unknown flag --follow/],
    [['gc', 'now'], /"gc" does not take "now"/],
    [['verify', '--dry-run'], /"verify" has no dry run/],
  ]) {
    const { exitCode, stderr } = await world.cli(args);
    t.match(
      { exitCode, stderr, lines: stderr.split('\n').length },
      { exitCode: 2, stderr: message, lines: 1 },
      args.join(' '),
    );
  }
});

t.test('a usage error still drains stdin', async (t) => {
  const running = world.cli(['--nope'], { stdin: 'pipe' });
  const written = new Promise((resolve) =>
    running.stdin.end(JSON.stringify(world.payload({ prompt: 'x'.repeat(4e6) })), resolve),
  );
  t.notOk(await written, 'the writer gets no EPIPE');
  t.equal((await running).exitCode, 2);
});
