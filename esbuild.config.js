import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { build, transform } from 'esbuild';

const root = import.meta.dirname;
const dist = join(root, 'dist');
const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20.11',
  outdir: dist,
  outExtension: { '.js': '.cjs' },
  write: false,
  metafile: true,
  // Names are kept, so that a stack trace or an audit of dist/ can still be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  define: { 'import.meta.dirname': '__dirname', 'import.meta.url': '__fileUrl', PACKAGE_VERSION: `"${version}"` },
};

/** Programs that run on the host. They share chunks, and each `import()` becomes a chunk that loads on demand. */
const host = await build({
  ...common,
  entryPoints: {
    main: 'src/cli/main.ts',
    watchdog: 'src/sandbox/watchdog-main.ts',
    spare: 'src/sandbox/spare-main.ts',
    jail: 'src/sandbox/local/jail-main.ts',
  },
  format: 'esm',
  splitting: true,
  external: ['socket.io'],
});

/** Programs that run inside a sandbox, where each has to be one file. */
const guest = await build({
  ...common,
  entryPoints: {
    'guest/launcher': 'src/guest/main.ts',
    'guest/redirect': 'src/guest/redirect.ts',
    'probe/executor': 'src/verify/probe/main.ts',
  },
  format: 'cjs',
  external: ['bufferutil', 'utf-8-validate'],
});

/** The builder and the provisioner. In shared chunks, their use of the full zod would be loaded by every launch. */
const servers = await build({ ...common, entryPoints: { servers: 'src/services/servers/main.ts' }, format: 'esm' });

/** esbuild splits only ES modules, and Node loads CommonJS much faster, so each chunk is converted. */
async function toCommonJs(text) {
  const { code } = await transform(text, {
    format: 'cjs',
    platform: 'node',
    minifyWhitespace: true,
    lineLimit: 200,
    supported: { 'dynamic-import': false },
  });
  const fileUrl = code.includes('__fileUrl')
    ? 'const __fileUrl=require("node:url").pathToFileURL(__filename).href;'
    : '';
  return `"use strict";${fileUrl}${code}`;
}

function licences(results) {
  const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
  const packages = new Set(inputs.flatMap((input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  return [...packages]
    .sort()
    .map((folder) => {
      const file = readdirSync(join(root, folder)).find((name) => /^licen[cs]e/i.test(name));
      const text = file ? readFileSync(join(root, folder, file), 'utf8') : 'See its package.json.\n';
      return `== ${folder.replace(/^.*node_modules\//, '')} ==\n${text}`;
    })
    .join('\n');
}

const files = new Map([[join(dist, 'THIRD-PARTY-LICENSES.txt'), licences([host, guest, servers])]]);
for (const file of guest.outputFiles) files.set(file.path, file.text);
for (const file of [...host.outputFiles, ...servers.outputFiles]) files.set(file.path, await toCommonJs(file.text));

// Each file is renamed into place, so a launch during a build never reads half of one.
for (const [path, text] of files) {
  if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
  mkdirSync(dirname(path), { recursive: true });
  const staged = join(dirname(path), `.${basename(path)}.${process.pid}`);
  writeFileSync(staged, text);
  renameSync(staged, path);
}
for (const name of readdirSync(dist)) {
  if (name.endsWith('.cjs') && !files.has(join(dist, name))) rmSync(join(dist, name));
}
