import { Exit, errorText, Failure } from '../base/failure.ts';
import { readText } from '../base/files.ts';
import { request } from '../base/http.ts';
import { textField } from '../base/json.ts';

export type Api = (method: string, path: string, body?: unknown) => Promise<unknown>;

/** Reads `email: …` and `password: …` lines, `AGOR_EMAIL=…` lines, or a JSON object. */
function readCredentialsFile(file: string): Record<string, unknown> {
  const text = readText(file);
  if (text === undefined)
    throw new Failure(Exit.usage, `the credentials file ${file} does not exist.`, 'Correct --credentials.');
  try {
    if (text.trimStart().startsWith('{')) return JSON.parse(text);
  } catch {
    throw new Failure(Exit.usage, `the credentials file ${file} is not valid JSON.`, 'Correct it.');
  }
  const lines = text.matchAll(/^(?:export )?(?:AGOR_)?(email|password|token)[ \t]*[:=][ \t]*(["']?)(.*?)\2[ \t]*$/gim);
  return Object.fromEntries([...lines].map(([, key = '', , value]) => [key.toLowerCase(), value]));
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
