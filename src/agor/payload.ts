import { field, parseJson, textField } from '../base/json.ts';
import type { Payload } from './payload-schema.ts';

// Only the type is imported, so that zod is in no bundle but the one that checks a payload.
export type { Payload };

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
export function userVariables(payload: unknown): string[] {
  return (textField(field(payload, 'env'), 'AGOR_USER_ENV_KEYS') ?? '').split(',').map((name) => name.trim());
}

/** Works on a payload that failed its checks, too. */
export function secretsOf(json: unknown): (string | undefined)[] {
  const env = field(json, 'env');
  const own = userVariables(json);
  const names = Object.keys(typeof env === 'object' && env !== null ? env : {});
  const isSecret = (name: string) => own.includes(name) || /TOKEN|SECRET|PASSW|CREDENTIAL|KEY$/i.test(name);
  return [
    textField(json, 'sessionToken'),
    textField(field(json, 'executorResponse'), 'token'),
    textField(field(json, 'params'), 'password'),
    ...names.filter(isSecret).map((name) => textField(env, name)),
  ];
}
