import * as z from 'zod/mini';
import { Exit, Failure } from '../base/failure.ts';
import { parseJson, someText } from '../base/json.ts';
import { secretValues } from '../base/redact.ts';
import { isWebUrl } from '../net/hosts.ts';

const text = z.string('must be a string');
const url = text.check(z.refine(isWebUrl, 'must be an http or https URL'));
const object = 'must be a JSON object';

/** Only what the launcher reads. Every other field passes through to the executor. */
const paramsSchema = z.object(
  {
    cwd: z.optional(text),
    taskId: z.optional(text),
    sessionId: z.optional(text),
    prompt: someText,
    tool: someText,
    principalBranchAccess: someText,
  },
  object,
);
const payloadSchema = z.object(
  {
    command: text.check(z.minLength(1, 'must not be empty')),
    params: paramsSchema,
    sessionToken: z.optional(text),
    daemonUrl: z.optional(url),
    env: z.optional(z.record(text, text, object)),
    executorMode: z.optional(text),
    admissionClass: someText,
    executorResponse: z.optional(z.object({ url, token: text, requestId: text }, object)),
  },
  object,
);

/** One command that Agor has asked for. */
export type Task = ReturnType<typeof readTask>;

function userOf(token: string | undefined): string {
  // The signature is not checked: the token came from the daemon, like the rest of the payload.
  const claims = parseJson(Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString());
  return z.object({ sub: someText }).safeParse(claims).data?.sub ?? 'unknown';
}

function savedNames(list: unknown): string[] {
  return typeof list === 'string' ? list.split(',').map((name) => name.trim()) : [];
}

export function readTask(json: unknown) {
  const { data, error } = payloadSchema.safeParse(json, { reportInput: true });
  if (!data) {
    const { path = [], input, message } = error.issues[0] ?? {};
    const what = `the payload${path.length > 0 ? `'s ${path.join('.')}` : ''} ${input === undefined ? 'is missing' : message}.`;
    throw new Failure(
      Exit.input,
      what,
      "Send what Agor's daemon sends; docs/reference/commands.md#the-launcher has an example.",
    );
  }
  const { command, params, sessionToken: token, env = {} } = data;
  const usesDaemon = command === 'prompt' || token !== undefined;
  return {
    command,
    id: params.taskId,
    sessionId: params.sessionId,
    user: userOf(token),
    token,
    cwd: params.cwd,
    prompt: params.prompt ?? '',
    tool: command === 'prompt' || command === 'agentic-tool.invoke' ? params.tool : undefined,
    /** What the user may do with the branch's files: none, read or write. */
    access: params.principalBranchAccess ?? 'write',
    /** The executor falls back to this address whenever it has a token to log in with. */
    daemonUrl: (data.daemonUrl ?? (usesDaemon ? 'http://localhost:3030' : undefined))?.replace(/\/+$/, ''),
    /** Where new Agor waits for a request's result. */
    response: data.executorResponse,
    env,
    /** Those that the user saved in Agor, as opposed to those that the daemon copied from its own environment. */
    userVariables: savedNames(env.AGOR_USER_ENV_KEYS),
    /** The generation of Agor's contract from August 2026 on. Versions do not tell them apart; this field does. */
    isNewAgor: data.executorMode !== undefined,
    isUtility: data.admissionClass === 'utility',
    /** As it came, for the executor. */
    payload: json as { params: object; env?: object; executorResponse?: object },
  };
}

const secretsSchema = z.object({
  sessionToken: someText,
  executorResponse: z.catch(z.object({ token: someText }), {}),
  params: z.catch(z.object({ password: someText }), {}),
  env: z.catch(z.record(z.string(), someText), {}),
});

/** Works on a payload that failed its checks, too. */
export function secretsOf(json: unknown): (string | undefined)[] {
  const { sessionToken, executorResponse, params, env = {} } = secretsSchema.safeParse(json).data ?? {};
  const saved = savedNames(env.AGOR_USER_ENV_KEYS).map((name) => env[name]);
  return [sessionToken, executorResponse?.token, params?.password, ...saved, ...secretValues(env)];
}
