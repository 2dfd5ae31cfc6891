import * as z from 'zod/mini';
import { Exit, Failure } from '../base/failure.ts';
import { isWebUrl } from '../base/hosts.ts';
import { field, parseJson, textField } from '../base/json.ts';

const text = z.string('must be a string');
const url = text.check(z.refine(isWebUrl, 'must be an http or https URL'));
const object = 'must be a JSON object';

/** Only what the launcher reads. Every other field passes through to the executor. */
const schema = z.looseObject(
  {
    command: text.check(z.minLength(1, 'must not be empty')),
    params: z.looseObject({ cwd: z.optional(text), taskId: z.optional(text), sessionId: z.optional(text) }, object),
    sessionToken: z.optional(text),
    daemonUrl: z.optional(url),
    env: z.optional(z.record(text, text, object)),
    executorMode: z.optional(text),
    executorResponse: z.optional(z.looseObject({ url, token: text, requestId: text }, object)),
  },
  object,
);

export type Payload = z.infer<typeof schema>;

export function parsePayload(json: unknown): Payload {
  const issue = z.safeParse(schema, json).error?.issues[0];
  // The original is returned, since zod's copy would reorder its keys.
  if (!issue) return json as Payload;
  const subject = issue.path.length > 0 ? `the payload's ${issue.path.join('.')}` : 'the payload';
  const isMissing = issue.path.reduce<unknown>((value, key) => field(value, String(key)), json) === undefined;
  const fix = "Send what Agor's daemon sends; docs/agor.md has an example.";
  throw new Failure(Exit.input, `${subject} ${isMissing ? 'is missing' : issue.message}.`, fix);
}

/** The generation of Agor's contract from August 2026 on. Versions do not tell them apart; this field does. */
export function isNewAgor(payload: Payload): boolean {
  return payload.executorMode !== undefined;
}

/** The executor falls back to this address whenever it has a token to log in with. */
export function daemonUrl(payload: Payload): string | undefined {
  const usesDaemon = payload.command === 'prompt' || payload.sessionToken !== undefined;
  return (payload.daemonUrl ?? (usesDaemon ? 'http://localhost:3030' : undefined))?.replace(/\/+$/, '');
}

export function param(payload: Payload, name: string): string | undefined {
  return textField(payload.params, name);
}

/** The token's signature is not checked: it came from the daemon, like the rest of the payload. */
export function userOf(payload: Payload): string {
  const claims = parseJson(Buffer.from(payload.sessionToken?.split('.')[1] ?? '', 'base64url').toString());
  return textField(claims, 'sub') ?? 'unknown';
}

/** The variables that the user saved in Agor, as opposed to those that the daemon copied from its own environment. */
export function userVariables(payload: Payload): string[] {
  return (payload.env?.AGOR_USER_ENV_KEYS ?? '').split(',').map((name) => name.trim());
}

/** Works on a payload that failed its checks, too. */
export function secretsOf(json: unknown): (string | undefined)[] {
  const env = field(json, 'env');
  const own = (textField(env, 'AGOR_USER_ENV_KEYS') ?? '').split(',').map((name) => name.trim());
  const names = Object.keys(typeof env === 'object' && env !== null ? env : {});
  const isSecret = (name: string) => own.includes(name) || /TOKEN|SECRET|PASSW|CREDENTIAL|KEY$/i.test(name);
  return [
    textField(json, 'sessionToken'),
    textField(field(json, 'executorResponse'), 'token'),
    textField(field(json, 'params'), 'password'),
    ...names.filter(isSecret).map((name) => textField(env, name)),
  ];
}
