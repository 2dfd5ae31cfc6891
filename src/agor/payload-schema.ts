import * as z from 'zod/mini';
import { Exit, Failure } from '../base/failure.ts';
import { isWebUrl } from '../base/hosts.ts';
import { field } from '../base/json.ts';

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
