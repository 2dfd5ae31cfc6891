import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { installCommand } from '../support/terminal.js';
import { makeQuickWorld, WITHOUT_TAP, write } from '../support/world.js';
import { blocksOf, PAGES } from './pages.js';

/** What the `sh` examples of each page must print. A `console` example says so itself. */
const PRINTS = {
  'README.md': /\[dry-run\] # sandbox agor-/,
  'docs/guides/app.md': /^hello\nrunning: .*^stopped: /ms,
  'docs/guides/boxes.md': /On branch feature.*HELLO.*in the background.*variant 1 is blue.*colour \| 1.*Removed blue/s,
  'docs/guides/hosts.md': /was denied.*denied +registry.*db.example.org:5432 +acme\/app.*removed registry/s,
  'docs/guides/keys.md': /^fake_value_\w+$/m,
  'docs/guides/toolchains.md': /^test\nv\d+/m,
};

const withoutIds = (text) => text.replace(/\b[\da-f]{8}\b/g, 'ID');

async function inBranch(t) {
  const world = await makeBoxWorld(t);
  installCommand(world);
  write(join(world.worktree, 'notes.txt'), 'in no commit\n');
  const [program, ...prefix] = WITHOUT_TAP;
  const options = { cwd: world.worktree, env: world.env, extendEnv: false, stdin: 'ignore', all: true };
  return async (script) => (await execa(program, [...prefix, 'bash', '-ec', script], options)).all;
}

for (const page of PAGES) {
  const ofKind = (wanted) => blocksOf(page).flatMap(({ kind, text }) => (kind === wanted ? text : []));
  if (ofKind('sh').length > 0) {
    t.test(`${page}: its commands work when they are pasted`, async (t) => {
      const paste = await inBranch(t);
      t.match(await paste(ofKind('sh').join('')), PRINTS[page] ?? 'an entry in PRINTS');
    });
  }
  for (const session of ofKind('console')) {
    t.test(`${page}: its session prints what it shows`, async (t) => {
      const paste = await inBranch(t);
      for (const step of session.split(/^\$ /m).slice(1)) {
        const [command, ...shown] = step.trimEnd().split('\n');
        const printed = withoutIds(await paste(command)).split('\n');
        const missing = shown.map(withoutIds).filter((line) => !printed.includes(line));
        t.strictSame(missing, [], command, { printed });
      }
    });
  }
}

t.test('every example of a settings file loads', async (t) => {
  const world = await makeQuickWorld(t);
  const examples = PAGES.flatMap(blocksOf).filter(({ kind }) => kind === 'yaml');
  t.ok(examples.length > 8);
  for (const { text } of examples) {
    const file = write(join(world.root, 'example.yaml'), text);
    const { exitCode, stderr } = await world.cli(['completion', 'bash', '--config', file]);
    t.equal(exitCode, 0, stderr);
  }
});
