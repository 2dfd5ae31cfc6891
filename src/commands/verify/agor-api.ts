import { Exit, errorText, Failure } from '../../base/failure.ts';
import { KIB, readOperatorFile } from '../../base/files.ts';
import { request } from '../../base/http.ts';
import { textField } from '../../base/json.ts';
import { parseYamlText } from '../../base/yaml.ts';

export type Api = (method: string, path: string, body?: unknown) => Promise<unknown>;

const VARIABLE = /^(?:export )?(?:AGOR_)?(email|password|token)[ \t]*=/im;

/** Reads YAML or JSON with `email` and `password`, or `token`, or the same as `AGOR_EMAIL=…` lines. */
function readCredentialsFile(file: string): Record<string, unknown> {
  const text = readOperatorFile('the credentials file', file, 16 * KIB);
  if (text === undefined)
    throw new Failure(Exit.usage, `the credentials file ${file} does not exist.`, 'Correct --credentials.');
  try {
    const given = VARIABLE.test(text) ? variablesIn(text) : Object.entries(parseYamlText(text) ?? {});
    return Object.fromEntries(given.map(([key, value]) => [key.toLowerCase().replace(/^agor_/, ''), value]));
  } catch (error) {
    const fix = 'Write "email: …" and "password: …" lines, with quotes around a password that has punctuation.';
    throw new Failure(
      Exit.usage,
      `the credentials file ${file} ${errorText(error).replace(/:.*?( at line \d+)?$/s, '$1')}.`,
      fix,
    );
  }
}

function variablesIn(text: string): [string, unknown][] {
  const lines = text.matchAll(/^(?:export )?(\w+)[ \t]*=[ \t]*(["']?)(.*?)\2(?:[ \t]+#.*|[ \t]*)$/gm);
  return [...lines].map(([, key = '', , value]) => [key, value]);
}

async function call(
  url: string,
  token: string | undefined,
  method: string,
  path: string,
  body?: unknown,
): Promise<unknown> {
  const reply = await request(url + path, { method, token, body, timeoutMs: 60_000 }).catch((error) => {
    throw new Failure(
      Exit.setup,
      `Agor at ${url} cannot be reached (${errorText(error)}).`,
      'Start the daemon, or correct --agor.',
    );
  });
  if (reply.status < 300) return reply.body;
  const what = `Agor answered ${method} ${path} with ${reply.status}: ${textField(reply.body, 'message') ?? 'no reason given'}.`;
  throw new Failure(
    Exit.setup,
    what,
    'Check the credentials. The user must be allowed to add repositories and branches.',
  );
}

/** Logs in. Credentials are never taken from argv, where other users could read them. */
export async function logIn(url: string, file: string | undefined): Promise<Api> {
  const { AGOR_EMAIL, AGOR_PASSWORD, AGOR_TOKEN } = process.env;
  const given =
    file === undefined ? { email: AGOR_EMAIL, password: AGOR_PASSWORD, token: AGOR_TOKEN } : readCredentialsFile(file);
  const [email, password] = [textField(given, 'email'), textField(given, 'password')];
  let token = textField(given, 'token');
  if (token === undefined && email !== undefined && password !== undefined) {
    token = textField(
      await call(url, undefined, 'POST', '/authentication', { strategy: 'local', email, password }),
      'accessToken',
    );
  }
  if (token === undefined) {
    const fix =
      'Set AGOR_EMAIL and AGOR_PASSWORD, or name a file with "email:" and "password:" lines with --credentials.';
    throw new Failure(Exit.setup, 'there are no credentials for Agor.', fix);
  }
  return (method, path, body) => call(url, token, method, path, body);
}
