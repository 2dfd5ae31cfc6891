import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { importSource } from '../support/source.js';
import { PROJECT, read } from '../support/world.js';
import { filesUnder, PAGES, proseOf, textOf } from './pages.js';
import { SETTINGS_PAGE, settingsPage } from './settings-table.js';

const { COMMANDS } = await importSource('cli/commands.ts');

/** As GitHub makes them. */
function anchorsOf(page) {
  const headings = [...proseOf(page).matchAll(/^#+ (.*)/gm)];
  return headings.map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function leadsNowhere(link) {
  const [file, anchor] = link.split('#');
  return !existsSync(join(PROJECT, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
}

function linksOf(page) {
  const targets = [...proseOf(page).matchAll(/\]\((?!https:)([^)]+)\)/g)].map(([, target]) => target);
  return targets.map((target) => (target.startsWith('#') ? page + target : join(dirname(page), target)));
}

t.test('every link of the manual leads to a page and a heading, and the README leads to every page', async (t) => {
  const links = PAGES.flatMap(linksOf);
  t.ok(links.length > 60);
  t.strictSame(links.filter(leadsNowhere), []);
  t.strictSame(
    PAGES.filter((page) => !linksOf('README.md').includes(page)),
    ['README.md'],
  );
});

t.test('so does every link in a message, a help text or a kit', async (t) => {
  const texts = [...filesUnder('src'), ...filesUnder('kits')].map(textOf);
  const links = texts.flatMap((text) => text.match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  t.ok(links.length > 10);
  t.strictSame(links.filter(leadsNowhere), []);
});

t.test('every file of the source that the manual names exists', async (t) => {
  const named = PAGES.flatMap((page) => proseOf(page).match(/(?<=`)[\w/-]+\/[\w.-]+\.(ts|js)(?=`)/g) ?? []);
  t.ok(named.length > 8);
  t.strictSame(
    named.filter((file) => leadsNowhere(file) && leadsNowhere(join('src', file))),
    [],
  );
});

t.test('the table of settings is as "npm run docs" writes it', async (t) => {
  t.match(settingsPage(), '`--state-dir DIR` †');
  t.equal(read(SETTINGS_PAGE), settingsPage());
});

t.test('the reference has every command', async (t) => {
  const page = textOf('docs/reference/commands.md');
  const missing = Object.keys(COMMANDS).filter((name) => !new RegExp(`\`(agor-sandbox )?${name}[ \`]`).test(page));
  t.strictSame(missing, []);
});

t.test('everything that the security page calls stopped names a test that exists', async (t) => {
  const rows = textOf('docs/security.md').match(/^\|.*\| Stopped.*/gm);
  t.ok(rows.length > 10);
  for (const row of rows) {
    const [, title, file] = /\[(.+)\]\(\.\.\/(test\/.+\.(?:test|tools)\.js)\)/.exec(row) ?? [];
    t.ok(file && textOf(file).includes(title), row);
  }
});
