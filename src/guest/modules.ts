import { readFileSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector';
import { passOver } from '../protocol/debug.ts';

/* What an executor loads. Its notes are a list of URLs, one to a line. */

const RELATIVE_IMPORT = /\b(?:import\s*(\()?|from)\s*["'](\.\.?\/[^"'\n]+)["']/g;

/** Asked afterwards, the inspector costs a turn nothing. A loader's hook would slow each module down. */
function loadedModules(): string[] {
  const [session, urls] = [new Session(), new Set<string>()];
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => params.isModule && urls.add(params.url));
  session.post('Debugger.enable');
  session.disconnect();
  return [...urls].filter((url) => url.startsWith('file:'));
}

export function noteLoaded(notes: string): void {
  try {
    writeFileSync(notes, loadedModules().join('\n'));
  } catch (error) {
    passOver("the executor's notes")(error);
  }
}

/**
 * An agent can write the notes, and nothing of an agent's may run before its turn. So they only choose among the files
 * that the executor's own code imports.
 */
export async function loadAsNoted(notes: string): Promise<void> {
  const noted = new Set(readFileSync(notes, 'utf8').split('\n'));
  const [own, later] = [new Set(loadedModules()), new Set<string>()];
  for (const parent of own) {
    for (const [, isCall, specifier = ''] of readFileSync(new URL(parent), 'latin1').matchAll(RELATIVE_IMPORT)) {
      const { href } = new URL(specifier, parent);
      if (!noted.has(href)) continue;
      if (isCall) later.add(href);
      own.add(href);
    }
  }
  for (const url of later) await import(url);
}
