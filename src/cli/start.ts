import { readFileSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { Script } from 'node:vm';
import { distDir } from '../base/package.ts';

/* Compiling is a large part of a start, so the build does it. Node 20's `require` cannot use the result. */

/** V8 would run the code of any source of the same length, so an edit or another Node must lead to another name. */
export function compiledFile(bundle: string): string {
  const name = [basename(bundle), statSync(bundle).mtimeMs, process.version, process.arch].join('-');
  return join(dirname(bundle), 'compiled', name);
}

function compiledCode(bundle: string): Buffer | undefined {
  try {
    return readFileSync(compiledFile(bundle));
  } catch {
    return undefined;
  }
}

export function scriptOf(bundle: string): Script {
  const source = `(function (module, require, __filename, __dirname) {${readFileSync(bundle, 'utf8')}\n})`;
  return new Script(source, { filename: bundle, cachedData: compiledCode(bundle) });
}

const loaded = new Map<string, { exports: unknown }>();

/** `require`, for the bundles beside this one. */
export function requireBundle(id: string): unknown {
  if (!id.startsWith('./')) return require(id);
  const bundle = join(distDir, id);
  const bundled = loaded.get(id) ?? { exports: {} };
  if (!loaded.has(id)) scriptOf(bundle).runInThisContext()(bundled, requireBundle, bundle, distDir);
  loaded.set(id, bundled);
  return bundled.exports;
}
