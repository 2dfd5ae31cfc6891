import * as z from 'zod/mini';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { KIB, readOperatorFile } from '../base/files.ts';
import { someText } from '../base/json.ts';
import { parseYamlText } from '../base/yaml.ts';
import { request } from '../net/request.ts';
import { rowsOf } from './daemon.ts';

/** The fields that are read of any row. */
const rowSchema = z.object({
  accessToken: someText,
  message: someText,
  repo_id: someText,
  board_id: someText,
  branch_id: someText,
  session_id: someText,
  task_id: someText,
  taskId: someText,
  path: someText,
  role: someText,
  type: someText,
  status: someText,
  clone_status: someText,
  filesystem_status: someText,
  error_message: someText,
  clone_error: z.catch(z.optional(z.object({ message: someText })), undefined),
});
const credentialsSchema = z.object({ email: someText, password: someText, token: someText });

export type Row = z.infer<typeof rowSchema>;
/** A list's rows are in `rows`. */
export type Api = (method: string, path: string, body?: unknown) => Promise<Row & { rows: Row[] }>;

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
): ReturnType<Api> {
  const reply = await request(url + path, { method, token, body, timeoutMs: 60_000 }).catch((error) => {
    throw new Failure(
      Exit.setup,
      `Agor at ${url} cannot be reached (${errorText(error)}).`,
      'Start the daemon, or correct --agor.',
    );
  });
  const row = rowSchema.safeParse(reply.body).data ?? {};
  if (reply.status < 300) return { ...row, rows: rowsOf(rowSchema, reply.body) };
  const what = `Agor answered ${method} ${path} with ${reply.status}: ${row.message ?? 'no reason given'}.`;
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
  let { email, password, token } = credentialsSchema.parse(given);
  if (token === undefined && email !== undefined && password !== undefined) {
    token = (await call(url, undefined, 'POST', '/authentication', { strategy: 'local', email, password })).accessToken;
  }
  if (token === undefined) {
    const fix =
      'Set AGOR_EMAIL and AGOR_PASSWORD, or name a file with "email:" and "password:" lines with --credentials.';
    throw new Failure(Exit.setup, 'there are no credentials for Agor.', fix);
  }
  return (method, path, body) => call(url, token, method, path, body);
}
