import { dirname, resolve } from 'node:path';
import * as z from 'zod/mini';
import { expandPath } from '../base/paths.ts';
import { splitWords } from '../base/shell.ts';
import { readDocument } from './document.ts';
import { portSchema } from './policy/schema.ts';

export interface ListedService {
  name: string;
  argv: string[];
  /** The folder of the services file, so that a command can name its script by a relative path. */
  cwd: string;
  port?: number;
  tokenOnArgv: boolean;
  env: Record<string, string>;
}

function wordsOf(command: unknown): string[] {
  if (typeof command === 'string') return splitWords(command) ?? [];
  const isWord = (word: unknown) => typeof word === 'string' || typeof word === 'number';
  return Array.isArray(command) && command.every(isWord) ? command.map(String) : [];
}

const variable = z.pipe(z.union([z.string(), z.number(), z.boolean()], 'must be text'), z.transform(String));

const entry = z.strictObject({
  name: z.string().check(z.regex(/^[A-Za-z][\w-]{0,39}$/, 'must be a letter, then letters, digits, "-" or "_"')),
  command: z.pipe(
    z.transform(wordsOf),
    z
      .array(z.string())
      .check(z.refine(([program]) => !!program, 'must be a list of words, or text with closed quotes')),
  ),
  port: z.nullish(portSchema),
  token: z.nullish(z.enum(['env', 'argv'])),
  env: z.nullish(
    z
      .record(z.string(), variable)
      .check(
        z.refine(
          (env) => Object.entries(env).every(([name, value]) => /^[A-Za-z_]\w*$/.test(name) && !value.includes('\0')),
          'must map names of letters, digits and _ to text',
        ),
      ),
  ),
});

export function readServicesFile(file: string, home: string): ListedService[] {
  const fix =
    'Write a list such as [{"name": "notes", "command": "python3 notes.py"}]; "port", "token" and "env" are optional.';
  const cwd = dirname(resolve(file));
  const schema = z.array(entry).check(z.minLength(1));
  return readDocument('services file', file, schema, fix).map(({ name, command, port, token, env }) => ({
    name,
    argv: command.map((word, index) =>
      word.startsWith('~/') || (index === 0 && word.includes('/')) ? expandPath(word, home, cwd) : word,
    ),
    cwd,
    port: port ?? undefined,
    tokenOnArgv: token === 'argv',
    env: env ?? {},
  }));
}
