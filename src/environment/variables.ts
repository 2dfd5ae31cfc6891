import { parse } from 'dotenv';
import { Exit, Failure } from '../base/failure.ts';
import { KIB, readOperatorFile } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import type { Settings } from '../settings/settings.ts';

/** The sandbox does not work with other values of these. */
const OURS = /^(HOME|(HTTPS?|ALL|NO)_PROXY|USAI_API_KEY|AGOR_SANDBOX_(JOB|CHANNEL|TUNNEL|REDIRECTS))$/i;
const LONGEST_VALUE = 100 * KIB;

type Entry = [name: string, value: string | undefined];

function readEnvFile(file: string): Entry[] {
  const text = readOperatorFile('the env file', file)?.replace(/\r\n?/g, '\n');
  if (text === undefined) throw new Failure(Exit.usage, `the env file ${file} does not exist.`, 'Correct --env-file.');
  const values = parse(text);
  // The library passes over a line that it cannot read, such as a bare NAME.
  const longValues = Object.values(values).filter((value) => value.includes('\n'));
  const isRead = (line: string) =>
    /^(#|$)/.test(line) ||
    Object.keys(parse(line)).length > 0 ||
    longValues.some((value) => value.includes(line.replace(/["'`]\s*(#.*)?$/, '')));
  const others = text.split('\n').flatMap((line, index): Entry[] => {
    if (isRead(line.trim())) return [];
    const [, name] = /^\s*(?:export\s+)?([A-Za-z_]\w*)\s*$/.exec(line) ?? [];
    if (name) return [[name, undefined]];
    throw new Failure(
      Exit.usage,
      `line ${index + 1} of the env file ${file} is not NAME=VALUE.`,
      'Correct it, or start it with #.',
    );
  });
  return [...others, ...Object.entries(values)];
}

function check([name, value = '']: Entry): void {
  if (OURS.test(name)) {
    throw new Failure(
      Exit.usage,
      `${name} cannot be set with --env or --env-file, because the sandbox sets it.`,
      'Remove it.',
    );
  }
  if (value.includes('\0') || Buffer.byteLength(value) > LONGEST_VALUE) {
    throw new Failure(
      Exit.usage,
      `the value of ${name} is longer than 100 KiB, or holds a NUL.`,
      'Put it in a file, and --mount that.',
    );
  }
}

/** The variables of `--env-file` and then `--env`. A name without a value takes this process's. */
export function variablesOf({ env, envFile }: Pick<Settings, 'env' | 'envFile'>, say: Say): Record<string, string> {
  const named = env.map(
    (text): Entry =>
      text.includes('=') ? [text.replace(/=.*/s, ''), text.slice(text.indexOf('=') + 1)] : [text, undefined],
  );
  const variables = new Map<string, string>();
  for (const [name, value = process.env[name]] of [...envFile.flatMap(readEnvFile), ...named]) {
    check([name, value]);
    if (value !== undefined) variables.set(name, value);
    else
      say(`warning: ${name} is not set here, so the sandbox does not get it. Write ${name}=VALUE, or use --env-file.`);
  }
  return Object.fromEntries(variables);
}
