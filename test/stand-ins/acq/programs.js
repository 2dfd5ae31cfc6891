// One launch starts the stand-in a dozen times, and Node loads one CommonJS file in half the time of twenty modules.
import { basename, join } from 'node:path';
import { buildSync } from 'esbuild';
import { put } from './state.js';

let bundles;

/** Writes each of the stand-in's programs into `folder`, as NAME.cjs. */
export function writePrograms(folder) {
  bundles ??= buildSync({
    absWorkingDir: import.meta.dirname,
    entryPoints: ['main.js', 'backend.js', 'vm/supervisor.js', 'vm/init.js'],
    entryNames: '[name]',
    outdir: 'unwritten',
    outExtension: { '.js': '.cjs' },
    bundle: true,
    platform: 'node',
    define: { 'import.meta.dirname': '__dirname' },
    write: false,
  }).outputFiles;
  for (const { path, text } of bundles) put(join(folder, basename(path)), text);
}
