import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { PROJECT } from './support/world.js';

/** Lowest first. A folder imports only from folders before it, and never from one in the same inner list. */
const LAYERS = [
  'protocol',
  'base',
  'net',
  'model',
  'settings',
  ['backends', 'gate', 'lease', 'repo', 'environment'],
  'sandbox',
  'agents',
  'services',
  ['agor', 'boxes'],
  'commands',
  'cli',
];

const source = join(PROJECT, 'src');
const files = readdirSync(source, { recursive: true }).filter((file) => file.endsWith('.ts'));
const folderOf = (file) => file.split('/')[0];
const layerOf = (file) => LAYERS.findIndex((layer) => [layer].flat().includes(folderOf(file)));
const textOf = (file) => readFileSync(join(source, file), 'utf8');
const specifiersOf = (file) => [...textOf(file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, name]) => name);
const importsOf = (file) => specifiersOf(file).flatMap((name) => (name[0] === '.' ? join(dirname(file), name) : []));
const edges = files.flatMap((from) => importsOf(from).map((to) => ({ from, to })));
const shown = (found) => found.map(({ from, to }) => `${from} imports ${to}`);

t.test('every folder of the host has a layer, and imports only from lower ones', async (t) => {
  const ofHost = edges.filter(({ from, to }) => folderOf(from) !== 'guest' && folderOf(from) !== folderOf(to));
  t.ok(ofHost.length > 500, `${ofHost.length} imports were read`);
  t.strictSame(shown(ofHost.filter(({ from, to }) => layerOf(to) < 0 || layerOf(to) >= layerOf(from))), []);
});

t.test("the guest's programs hold only guest/, net/, protocol/ Node's built-ins and one library", async (t) => {
  const reached = new Set(files.filter((file) => folderOf(file) === 'guest'));
  for (const file of reached) for (const to of importsOf(file)) reached.add(to);
  t.strictSame([...new Set([...reached].map(folderOf))].sort(), ['guest', 'net', 'protocol']);
  const libraries = [...reached].flatMap(specifiersOf).filter((name) => !/^(\.|node:)/.test(name));
  t.strictSame(libraries, ['dns-packet']);
});

t.test('nothing outside backends/ reaches into a backend, or knows one by name', async (t) => {
  const isOutside = (file) => folderOf(file) !== 'backends';
  t.strictSame(shown(edges.filter(({ from, to }) => isOutside(from) && /^backends\/.*\//.test(to))), []);
  // "local" is left out, since git and Agor use that word too.
  const names = files.filter((file) => isOutside(file) && /'(msb|sbx|kubernetes|openshell)'/.test(textOf(file)));
  t.strictSame(names, []);
});
