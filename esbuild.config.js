import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';

const root = import.meta.dirname;
const dist = join(root, 'dist');
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** By the name of its file in dist/. Those under guest/ and probe/ run inside a sandbox. */
const PROGRAMS = {
  main: 'src/cli/main.ts',
  watchdog: 'src/sandbox/watchdog-main.ts',
  'guest/launcher': 'src/guest/main.ts',
  'guest/executor': 'src/guest/executor.ts',
  'guest/redirect': 'src/guest/redirect.ts',
  'probe/executor': 'src/commands/verify/probe/main.ts',
};

/** Few commands use these, and Node would parse them at every start. They come from node_modules when needed. */
const LARGE_LIBRARIES = ['socket.io', '@peculiar/x509', 'fast-xml-parser', 'hono', '@hono/*', 'dockerfile-ast'];

function bundle([name, source]) {
  return build({
    absWorkingDir: root,
    entryPoints: [source],
    outfile: join(dist, `${name}.cjs`),
    bundle: true,
    platform: 'node',
    // The `main` of jsonc-parser is UMD, whose own imports esbuild cannot follow.
    mainFields: ['module', 'main'],
    // The preload runs in whichever Node a project uses.
    target: name === 'guest/redirect' ? 'node8' : 'node20.11',
    // Node loads CommonJS much faster than ES modules.
    format: 'cjs',
    supported: { 'dynamic-import': name === 'guest/executor' },
    // Names are kept, so that a stack trace or an audit of dist/ can still be read.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    define: { 'import.meta.dirname': '__dirname', PACKAGE_VERSION: `"${version}"` },
    banner: { js: '"use strict";' },
    external: [...LARGE_LIBRARIES, 'bufferutil', 'utf-8-validate'],
    write: false,
    metafile: true,
  });
}

function licences(results) {
  const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
  const packages = new Set(inputs.flatMap((input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const licenceOf = (folder) => {
    const file = readdirSync(join(root, folder)).find((name) => /^licen[cs]e/i.test(name));
    const text = file ? readFileSync(join(root, folder, file), 'utf8') : 'See its package.json.\n';
    return `== ${folder.replace(/^.*node_modules\//, '')} ==\n${text}`;
  };
  return [...packages].sort().map(licenceOf).join('\n');
}

/** Renamed into place, so a launch during a build never reads half of a file. */
function save({ path, text }) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
}

const results = await Promise.all(Object.entries(PROGRAMS).map(bundle));
const files = results.flatMap(({ outputFiles }) => outputFiles);
files.push({ path: join(dist, 'THIRD-PARTY-LICENSES.txt'), text: licences(results) });
files.forEach(save);
for (const built of readdirSync(dist, { recursive: true }).map((name) => join(dist, name))) {
  if (!files.some(({ path }) => `${path}/`.startsWith(`${built}/`))) rmSync(built, { recursive: true, force: true });
}
